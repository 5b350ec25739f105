"""Users' names of files and classes, as text that tables and terminals can take."""


def readable(name: str) -> str:
    """A file's name that tables can hold: bytes that are not UTF-8 become escapes."""
    return name.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """The text with control characters as escapes, so that a name cannot steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
