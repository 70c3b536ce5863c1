"""Users' text, made safe to print. It stands alone, so that the command line starts quickly."""


def printable(text: str) -> str:
    """On one line, with control characters spelt out, so that it is safe to print or to log."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
