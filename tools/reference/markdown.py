"""Markdown that GitHub and MkDocs read alike."""

import re


def table(headings, rows):
    """Nothing if there are no rows. A column that is empty throughout is left out."""
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    kept = [n for n in range(len(headings)) if any(row[n] for row in rows)]
    if any("|" in cell for row in rows for cell in row):
        raise ValueError(f"no spelling of | in a table suits both renderers: {rows}")
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(f"| {' | '.join(line[n] for n in kept)} |" for line in lines)


def code(text):
    return f"`{text}`" if text else ""


def link(heading, page=""):
    anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}]({page}#{anchor})"


def sentence(text):
    return text and text[0].upper() + text[1:] + "." * (not text.endswith((".", "?")))
