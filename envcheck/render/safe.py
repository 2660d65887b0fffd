def printable(text: str) -> str:
    """Spells out control characters, so that users' text cannot steer a terminal."""
    if text.isprintable():
        return text
    spaced = text.replace("\t", " ")
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in spaced)
