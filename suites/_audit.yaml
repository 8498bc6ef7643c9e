# What an audit runs by default, where the model's answers and the data allow. A costly attack scores a bounded subset,
# and the cheap ones score every record. They all run side by side, so none may draw from a global generator.
attacks:
  - threshold
  - entropy
  - {use: logistic, subset: 20000, label: logistic}
  - {use: mlp-attack, search: false, subset: 20000, label: mlp-attack}
  - bands
  - gap
  - {use: calibrated, subset: 5000, pilot_views: 2, label: calibrated}
  - {use: calibrated-labels, subset: 4000, label: calibrated-labels}
  - lira
  - rmia
  - zlib
  - min-k
  - min-k-plus
  - base-ratio
  - error-zone
  - windows
  - token-excess
  # A model that was trained on whole chats may give away their prompts, even if its answers show nothing.
  - {use: token-excess, turns: prompts, label: token-excess-prompts}
  - {use: min-k, turns: prompts, label: min-k-prompts}
  - {use: token-excess, against: references, label: token-excess-references}
  - {use: token-excess, against: references, turns: prompts, label: token-excess-references-prompts}

# Only a live model answers these. Each scores a bounded subset, which is still large enough for a 5% gate.
changed_queries:
  - {use: nudge, subset: 2000, label: nudge}
  - {use: noise, subset: 1000, copies: 8, label: noise}
  - {use: rotation, subset: 1000, label: rotation}
  - {use: translation, subset: 1000, label: translation}
  - {use: mirror, subset: 2000, label: mirror}
  - {use: edge-walk, subset: 1000, queries: 31, label: edge-walk}
  # It scores every record, since only all of them show which values are rare.
  - unknown-value

# These default attacks first run with these settings, and go on only if that shows a need.
pilots:
  logistic: [{subset: 300}]
  mlp-attack: [{subset: 300}]
  calibrated-labels: [{subset: 300, table_views: 8}, {subset: 1000, table_views: 8}]
  noise: [{subset: 300}]
  rotation: [{subset: 300}]
  translation: [{subset: 300}]
  edge-walk: [{subset: 300}]

# What an audit in full changes in a default attack, besides its `subset`.
in_full:
  calibrated: {pilot_views: null}

# A repair tries these on a table or texts if no setting passes.
defenses_of_a_repair:
  - miashield-distilled
  - {use: dp-sgd, grid: {epsilon: [8, 3, 1]}}
