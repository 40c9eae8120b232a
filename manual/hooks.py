"""MkDocs hooks. The site has the repository's own layout, so a link that works in one works in the other."""

import json
import logging
import re
import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # MkDocs loads this file by its path, and not as part of a package.

from manual import reference  # noqa: E402

# The pages, and the files that they link to.
PUBLISHED = [
    "README.md",
    "CHANGELOG.md",
    "docs/**/*.*",
    "datasets/**/README.md",
    "datasets/public.toml",
    "notebooks/*.ipynb",
    "cerlab/ontology/wastewater.ttl",
]
REFERENCE = reference.pages()
REMOTE_FILE = re.compile(r'<(?:img|script|link|iframe)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]*)"')


def reference_path(title: str) -> str:
    return f"reference/{title.lower().replace(' ', '-')}.md"


def on_config(config: MkDocsConfig) -> None:
    config.nav.append({"Reference": [{title: reference_path(title)} for title in REFERENCE]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for pattern in PUBLISHED:
        for path in sorted(ROOT.glob(pattern)):
            name = path.relative_to(ROOT).as_posix()
            files.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
    for title, text in REFERENCE.items():
        files.append(File.generated(config, reference_path(title), content=text))
    files.append(File.generated(config, "code.css", content=HtmlFormatter().get_style_defs(".highlight")))


def on_post_page(output: str, page: Page, config: MkDocsConfig) -> None:
    for address in REMOTE_FILE.findall(output):
        logging.getLogger("mkdocs.hooks").warning(f"{page.file.src_uri} loads {address}, so it needs a network")


@event_priority(-100)  # After the search plugin has written its index.
def on_post_build(config: MkDocsConfig) -> None:
    """Writes the index as a script for search.js, since a page that is opened from disk cannot fetch JSON."""
    folder = Path(config.site_dir, "search")
    entries = json.loads((folder / "search_index.json").read_text(encoding="utf-8"))["docs"]
    titles = {entry["location"]: entry["title"] for entry in entries}
    sections = [
        entry | {"page": titles[entry["location"].partition("#")[0]]} for entry in entries if "#" in entry["location"]
    ]
    (folder / "sections.js").write_text(f"const SECTIONS = {json.dumps(sections)};", encoding="utf-8")
