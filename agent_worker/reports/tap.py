"""Reads the Test Anything Protocol from a check's output."""

import re
from dataclasses import dataclass, field

from tap.parser import Parser

from agent_worker.reports.builder import MAX_CASES, STOPPED_EARLY, Builder, Full
from agent_worker.reports.results import Status

MAX_DEPTH = 20
_IS_TAP = re.compile(r"^(TAP version 1\d|1\.\.\d+( #.*)?)$", re.MULTILINE)
# Stricter than the parser, since other output is mixed in.
_LINE = re.compile(r"(not )?ok( \d{1,9}\b| -|$)|1\.\.\d{1,9}( #|$)|Bail out!")
_NOT_A_DIRECTIVE = re.compile(r"(?<!\s)#|#(?!\s*(?i:skip|todo)|\s*time=)")
_DURATION = re.compile(r" (in \d+ ?m?s(ec)?|\([\d.]+ ?m?s\))$")


@dataclass
class _Test:
    depth: int
    titles: list[str]
    status: Status
    details: list[str] = field(default_factory=list)


def read_tap(output: str, builder: Builder) -> None:
    if not _IS_TAP.search(output):
        return
    stream = _Stream(by_comment=bool(re.search(r"(?m)^TAP version 13\n# (?!Subtest)", output)))
    for line in output.split("\n"):
        stream.read(line)
        if len(stream.tests) > MAX_CASES:
            raise Full
    for test in stream.tests:
        builder.add(" > ".join(test.titles), test.status, message="\n".join(test.details))
    if stream.tests and stream.planned != sum(test.depth == 0 for test in stream.tests):
        builder.cut_short(STOPPED_EARLY)


class _Stream:
    def __init__(self, by_comment: bool) -> None:
        """Begins with no tests.

        `by_comment` is for tape, which names a test in a comment before its assertions.
        """
        self.tests: list[_Test] = []
        self.planned = 0
        self._by_comment = by_comment
        self._parser = Parser()
        self._heading: list[str] = []
        self._block_end = ""

    def read(self, line: str) -> None:
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        if self._block_end:
            if line == self._block_end:
                self._block_end = ""
            elif not text.startswith("duration_ms"):
                self._describe(text)
        elif text == "---" and indent:
            self._block_end = " " * indent + "..."
        elif text.startswith("#") and self._by_comment:
            self._heading = [text[1:].strip()]
        elif text.startswith("#") and not text.startswith("# Subtest"):
            self._describe(text[1:].strip())
        elif indent % 4 == 0 and indent <= 4 * MAX_DEPTH and _LINE.match(text):
            self._parse(text, indent // 4)

    def _parse(self, text: str, depth: int) -> None:
        # The parser would take any # for the start of a directive.
        parsed = self._parser.parse_line(_NOT_A_DIRECTIVE.sub("\0", text.replace("\\#", "#")))
        if parsed.category == "bail":
            self.planned = -MAX_CASES
        elif parsed.category == "plan" and depth == 0:
            self.planned += parsed.expected_tests
        elif parsed.category == "test":
            title = parsed.description.replace("\0", "#").removeprefix("- ")
            title = _DURATION.sub("", title) or "(unnamed)"
            # Subtests come before the test that holds them.
            for earlier in reversed(self.tests):
                if earlier.depth <= depth:
                    break
                earlier.titles.insert(0, title)
            status: Status = "passed" if parsed.ok else "failed"
            status = "skipped" if parsed.skip or parsed.todo else status
            self.tests.append(_Test(depth, [*self._heading, title], status))

    def _describe(self, text: str) -> None:
        if self.tests and self.tests[-1].status == "failed" and len(self.tests[-1].details) < 20:
            self.tests[-1].details.append(text)
