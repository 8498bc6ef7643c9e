"""MkDocs' hooks. The pages are written to be read in the repository, where their links may leave `docs`."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
_FROM_THE_ROOT = {"index.md": ROOT / "README.md", "changelog.md": ROOT / "CHANGELOG.md"}
_LINK = re.compile(r"(?P<label>!?\[[^\]]*\])\((?!https:|#)(?P<path>[^)#\s]+)(?P<anchor>#[^)]*)?\)")


def on_files(files, config):
    for name, source in _FROM_THE_ROOT.items():
        files.append(File.generated(config, name, content=source.read_text(encoding="utf-8")))
    return files


def on_page_markdown(markdown, page, config, files):
    """A link to a file that the site lacks, such as the source, becomes plain text."""
    name = page.file.src_uri
    written_in = _FROM_THE_ROOT.get(name, DOCS / name).parent
    in_the_site = {source: DOCS / name for name, source in _FROM_THE_ROOT.items()}

    def for_the_site(link: re.Match[str]) -> str:
        target = (written_in / link["path"]).resolve()
        target = in_the_site.get(target, target)
        if not target.is_relative_to(DOCS):
            return link["label"][1:-1] if target.exists() else link[0]
        return f"{link['label']}({os.path.relpath(target, (DOCS / name).parent)}{link['anchor'] or ''})"

    return _LINK.sub(for_the_site, markdown)
