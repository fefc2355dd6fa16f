"""Cleans text from outside, so that it can be stored, shown and sent on."""

import re

SANDBOX_SCHEME = re.compile(r"(?i)^(file|sandbox):(//(?=/))?")
"""Begins some of the links that models make to files in the sandbox."""
_SURROGATES = re.compile("[\ud800-\udfff]")


def replace_surrogates(text: str) -> str:
    """Replaces halves of surrogate pairs, which JSON can spell but UTF-8 cannot hold."""
    return _SURROGATES.sub("\ufffd", text)


def clean_text(text: str) -> str:
    """Returns typed or pasted text with Unix line ends, no leading BOM and no lone surrogate."""
    return replace_surrogates(re.sub(r"\r\n?", "\n", text)).lstrip("\ufeff")


def end_of(printed: bytes, limit: int = 500) -> str:
    """Returns the end of a program's output for an error message, and shows if it was cut."""
    text = printed.decode(errors="replace").strip()
    return text if len(text) <= limit else f"…{text[-limit:]}"
