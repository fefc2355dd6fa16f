"""Turns the bytes of a file that a person saved into text."""

# What editors and shells save in. With more candidates, short texts are often misread.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WINDOWS = ["cp1252", "cp1251", "cp932", "gb18030", "cp949"]


def decode(data: bytes, errors: str = "replace") -> str:
    import chardet  # Slow to load, and most commands never need it.

    found = chardet.detect(data, include_encodings=_UNICODE + _WINDOWS, max_bytes=len(data) + 1)
    return data.decode(found["encoding"] or "utf-8", errors)
