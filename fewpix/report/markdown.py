"""Findings and tables as Markdown, for a README or a project's page."""

import re
from collections.abc import Iterable

from .tables import TextTable


def markdown(findings: Iterable[str], tables: Iterable[TextTable]) -> str:
    """Paragraphs, and then each table under a heading, with its winner in bold."""
    parts = [_escaped(finding) for finding in findings]
    for table in tables:
        lines = [list(map(_escaped, table.rows[0])), ["---"] * len(table.rows[0])]
        for place, row in enumerate(table.rows):
            first, *rest = map(_escaped, row.values())
            lines.append([f"**{first}**" if place == table.winner else first, *rest])
        parts += [f"## {_escaped(table.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(parts) + "\n"


def _escaped(text: str) -> str:
    """Users' names stay text. An interval's brackets may stay as they are, since they make no link by themselves."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*_|#]|(?<=\])[(\[]", r"\\\g<0>", text)
