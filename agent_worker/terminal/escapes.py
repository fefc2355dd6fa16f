"""Keeps the escape sequences that draw on a screen, and drops all others.

The others could set a person's clipboard, rename or move their window, or send a file.
"""

import codecs
import re

LONGEST_SEQUENCE = 100_000

DRAWING = r"\x1b\[[0-?]{0,64}[ -/]{0,2}[@-hj-su-~]|\x1b[()][0AB]|\x1b[78=>DEHMc]"
_SEQUENCE = re.compile(
    rf"(?P<drawing>{DRAWING})"
    r"|\x1b[\]PX^_](?P<string>[^\x07\x1b\n]*)(?:\x07|\x1b\\)?"
    r"|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]?"
    r"|[\x00-\x06\x10-\x1f\x7f-\x9f]"
)
_UNFINISHED = re.compile(r"\x1b(?:[\]PX^_][^\x07\x1b\n]*\x1b?|\[[0-?]*[ -/]*|[ -/]*)\Z")
_QUESTION = re.compile(r"\x1b\[[0-?]*(?:[cnx]|\$p)|\x1b\[>\d*q|\x1b\[\?u|\x07")


class Report(str):
    """What the shell said of a command or a prompt."""


class EscapeFilter:
    def __init__(self, key: str) -> None:
        """Takes the key with which the shell's own reports begin."""
        self._prefix = f"{key};"
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""

    def feed(self, data: bytes) -> list[str]:
        """Returns harmless text, with a `Report` wherever the shell made one."""
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        last = text.rfind("\x1b", 0, len(text) - 1)
        found = _UNFINISHED.search(text, max(last, 0))
        if found and len(found[0]) < LONGEST_SEQUENCE:
            text, self._unfinished = text[: found.start()], found[0]
        parts: list[str] = []
        kept, done = [], 0
        for match in _SEQUENCE.finditer(text):
            if match["drawing"]:
                continue
            kept.append(text[done : match.start()])
            done = match.end()
            if (match["string"] or "").startswith(self._prefix):
                parts += ["".join(kept), Report(match["string"].removeprefix(self._prefix))]
                kept = []
        return [part for part in (*parts, "".join([*kept, text[done:]])) if part]


def for_replay(text: str) -> str:
    """Drops the questions that a terminal would answer a second time, and the bell."""
    return _QUESTION.sub("", text)
