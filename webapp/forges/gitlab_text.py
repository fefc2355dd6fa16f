"""Keeps text from running as one of GitLab's quick actions, such as /merge.

GitLab deletes carriage returns, and then runs each line that begins with a slash and a command's
name. Which code blocks, quotes and HTML it skips has changed between versions, and so has the list
of commands. So neither is relied on: every line of that form is changed, wherever it stands.
"""

import re

_JOINER = "\u2060"
_INDENT = r"(?m)^([^\S\n]*)"
# A path like /usr/bin or /index.html names no command, and stays fit for copying.
_COMMAND = rf"(?={_JOINER}*/\w+(?![\w/.]))"


def without_quick_actions(text: str) -> str:
    """Puts a zero-width character before the slash of each line that could be a command."""
    lines = re.sub(r"\r\n?", "\n", text.replace("\0", ""))
    return re.sub(_INDENT + _COMMAND, rf"\1{_JOINER}", lines)


def as_written(text: str) -> str:
    """Undoes `without_quick_actions`, so that Treadle recognises its own text."""
    return re.sub(_INDENT + _JOINER + _COMMAND, r"\1", text)
