site_name: MemberBench
strict: true
use_directory_urls: false  # so that the site also opens from a folder
hooks: [scripts/site_hooks.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
exclude_docs: |
  *.csv
  *.json
  runs.yaml

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - l2m4m:LaTeX2MathMLExtension  # equations become MathML, so the site loads no script from elsewhere
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3, slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            filters: ["!^_", "!^model_config$"]
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - installing.md
  - Guides:
      - guides/audit-and-repair.md
      - guides/gate-in-ci.md
      - guides/language-model.md
      - guides/first-comparison.md
      - guides/new-attack.md
      - guides/defense-for-a-paper.md
  - Reference:
      - reference/commands.md
      - reference/remedies.md
      - reference/auditing.md
      - reference/repair.md
      - reference/language-models.md
      - reference/references.md
      - reference/verdicts.md
      - reference/reports.md
      - reference/suites.md
      - reference/data.md
      - reference/models.md
      - reference/plugins.md
      - reference/deploying.md
      - reference/privacy.md
      - reference/scaling.md
      - reference/api.md
      - reference/glossary.md
  - Methods:
      - methods/protocol.md
      - methods/attacks.md
      - methods/defenses.md
      - methods/calibrated.md
      - methods/token-excess.md
      - methods/stand-ins.md
      - methods/panels.md
      - methods/departures.md
      - methods/sources.md
  - Results:
      - The leaderboard: results/README.md
      - MIAShield's paper: results/paper.md
      - Attacks on language models: results/language-models.md
      - performance.md
  - Project:
      - architecture.md
      - changelog.md

not_in_nav: |
  results/*/**
