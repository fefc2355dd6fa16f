"""Turns a terminal's output into plain lines, as they stood when the cursor left them."""

import re

from agent_worker.lib.masking import Masker
from agent_worker.terminal.escapes import DRAWING
from agent_worker.terminal.mask import cover

KEPT_OF_EACH_END = 4000
LONGEST_LINE = 20_000
MAX_ENTERED_CHARACTERS = 20_000
FULL_SCREEN = "[A full-screen program ran here. What it showed is not recorded.]\n"

_PLAIN = r"[^\x00-\x08\x0a-\x1f]"
_TOKEN = re.compile(
    rf"(?P<lines>(?:{_PLAIN}*+\r\n)++)|(?P<text>{_PLAIN}+)|(?P<escape>{DRAWING})|[\b\r\n]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_OTHER_SCREEN = re.compile(r"\x1b\[\?(?:47|1047|1049)([hl])")
_EDIT = re.compile(r"\x1b\[(\d{0,4})([@ACDGKP])")


class Lines:
    """Holds the masked start and end of some output. It never sees the keys that were typed."""

    def __init__(self, masker: Masker, columns: int) -> None:
        self.columns = columns
        self.entered: list[str] = []
        """The lines on which Enter was pressed, as the terminal showed them."""
        self.enters = 0
        """How many presses of Enter have not ended a line yet."""
        self._masker = masker
        self._line, self._at = "", 0
        self._head = self._tail = ""
        self._length = self._entered_length = 0
        self._full_screen = False

    def feed(self, text: str) -> None:
        for token in _TOKEN.finditer(_COLOUR.sub("", text)):
            if switch := _OTHER_SCREEN.fullmatch(token["escape"] or ""):
                self._full_screen, self.enters = switch[1] == "h", 0
                self._keep(FULL_SCREEN if self._full_screen else "")
            elif not self._full_screen:
                self._draw(token)

    def text(self) -> str:
        rest = self._masker.mask(self._line.rstrip())
        tail = (self._tail + rest)[-KEPT_OF_EACH_END:]
        cut = self._length + len(rest) - len(self._head) - len(tail)
        gap = f"\n[... {cut} characters cut from the middle of this output ...]\n" if cut else ""
        return f"{self._head}{gap}{tail}".strip("\n")

    def _draw(self, token: re.Match[str]) -> None:
        if token["lines"]:
            first, _, others = token[0].partition("\r\n")
            self._write(first)
            self._end_line(others.replace("\r\n", "\n"))
        elif token["text"]:
            self._write(token[0])
        elif token[0] == "\n":
            self._end_line()
        elif token[0] == "\b":
            self._at = max(self._at - 1, 0)
        elif token[0] == "\r":
            self._at = self._row_start()
        elif edit := _EDIT.fullmatch(token[0]):
            self._edit(edit[2], int(edit[1] or 0))

    def _row_start(self) -> int:
        """Returns where the cursor's row begins. After a full row, it has not wrapped yet."""
        at = self._at - 1 if self._at == len(self._line) else self._at
        return max(at, 0) // self.columns * self.columns

    def _edit(self, letter: str, number: int) -> None:
        at, count = self._at, min(max(number, 1), self.columns)
        line = self._before_change(count) if letter in "KP@" else self._line
        if letter == "K":
            self._line = line[: self._row_start() if number else at]
        elif letter == "P":
            self._line = line[:at] + line[at + count :]
        elif letter == "@":
            self._line = (line[:at] + " " * count + line[at:])[: 2 * LONGEST_LINE]
        else:
            moves = {"A": at - count * self.columns, "C": at + count, "D": at - count}
            moves["G"] = self._row_start() + count - 1
            self._at = min(max(moves[letter], 0), len(line) + self.columns)

    def _before_change(self, length: int) -> str:
        """Returns the line with the secrets at the cursor masked, or a part of one could stay."""
        line, longest = self._line, self._masker.longest
        if not length or self._at >= len(line):
            return line
        start, end = max(self._at - longest, 0), self._at + length + longest
        return line[:start] + cover(self._masker, line[start:end]) + line[end:]

    def _write(self, text: str) -> None:
        line, at = self._before_change(len(text)).ljust(self._at), self._at
        self._line, self._at = line[:at] + text + line[at + len(text) :], at + len(text)
        if len(self._line) > LONGEST_LINE:
            done, self._line = self._masker.split_unfinished(self._line)
            self._at = len(self._line)
            self._keep(done)

    def _end_line(self, following: str = "") -> None:
        text = self._masker.mask(f"{self._line.rstrip()}\n{following}")
        self._line, self._at = "", 0
        self._keep(text)
        *entered, _ = text.split("\n", self.enters)
        self.enters -= len(entered)
        for line in filter(str.strip, entered):
            room = MAX_ENTERED_CHARACTERS - self._entered_length
            self._entered_length += len(line)
            if room > 0:
                self.entered.append(line if len(line) < room else "[... no more are recorded ...]")

    def _keep(self, text: str) -> None:
        room = KEPT_OF_EACH_END - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-KEPT_OF_EACH_END:]
        self._length += len(text)
