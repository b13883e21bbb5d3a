"""An MkDocs hook. Each part lists the pages that come first, and gets its folder's other pages after them."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig


def on_config(config: MkDocsConfig) -> None:
    docs = Path(config.docs_dir)
    for part in config.nav[1:]:
        (listed,) = part.values()
        folder = (docs / listed[0]).parent
        found = [page.relative_to(docs).as_posix() for page in sorted(folder.glob("*.md"))]
        listed += [page for page in found if page not in listed]
