"""Finds the text of each test in a file, to tell an edited test from one added beside it.

It goes by indentation and parses no language, so it suits code that is laid out as usual.
"""

import re
from collections import Counter, defaultdict
from itertools import chain

_FUNCTION = re.compile(r"(?:[\w@]+ +){0,4}?(?:def|fn|fun|void|func(?: \([^)]*\))?) +(\w+)")
_TITLED = re.compile(r"""(?:await |t\.)?[xf]?(?:it|test)(?:\.\w+)*[( ] *(["'`])(.+?)(?<!\\)\1""")
_IMPORT_OR_COMMENT = re.compile(r"(import|from|use) |# |//|(const|let|var) .*= require\(")
_ANNOTATION = ("@", "#[")
_LONGEST_LINE = 500
_LONGEST_TEST = 2000


class Definitions:
    def __init__(self, text: str) -> None:
        self._functions: dict[str, list[str]] = defaultdict(list)
        self._titled: dict[str, list[str]] = defaultdict(list)
        lines = [line.rstrip() for line in text.split("\n")]
        for number, line in enumerate(lines):
            start = line.lstrip()[:_LONGEST_LINE]
            if titled := _TITLED.match(start):
                title = re.sub(r"\\(.)", r"\1", titled[2])
                self._titled[title].append(_body(lines, number))
            elif function := _FUNCTION.match(start):
                above = _annotations(lines, number)
                if "test" in (above + function[0]).lower():
                    self._functions[function[1]].append(f"{above}\n{_body(lines, number)}")
        self._titles, self._lines = tuple(self._titled), lines

    def __bool__(self) -> bool:
        return bool(self._functions or self._titled)

    def other_lines(self) -> Counter[str]:
        """Returns the lines outside the tests, such as tables of cases and helpers."""
        tests = chain(*self._functions.values(), *self._titled.values())
        others = Counter(self._lines) - Counter("\n".join(tests).split("\n"))
        lines = (line.lstrip() for line in others.elements())
        return Counter(
            line for line in lines if line and not _IMPORT_OR_COMMENT.match(line[:_LONGEST_LINE])
        )

    def texts_of(self, test_id: str) -> set[str]:
        """Returns the definitions whose name or title is in a runner's id for a test."""
        if test_id.endswith(self._titles):
            title = max((each for each in self._titles if test_id.endswith(each)), key=len)
            return set(self._titled[title])
        words = re.findall(r"\w+", test_id)
        return {text for word in words for text in self._functions.get(word, ())}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _closes(start: str) -> bool:
    return start == "end" or start.startswith((")", "]", "}", "{"))


def _annotations(lines: list[str], number: int) -> str:
    """Returns the decorators or attributes above a definition. One can span several lines."""
    depth, first = _indent(lines[number]), number
    for above in range(number - 1, max(number - _LONGEST_TEST, -1), -1):
        start, indent = lines[above].lstrip(), _indent(lines[above])
        if _FUNCTION.match(start[:_LONGEST_LINE]):
            break
        if indent == depth and start.startswith(_ANNOTATION):
            first = above
        elif start and indent <= depth and not start.startswith((")", "]", "})", "#", "//")):
            break
    return "\n".join(lines[first:number])


def _body(lines: list[str], number: int) -> str:
    depth, body = _indent(lines[number]), [lines[number]]
    in_string = False
    for line in lines[number + 1 : number + _LONGEST_TEST]:
        start, indent = line.lstrip(), _indent(line)
        is_inside = indent > depth or (indent == depth and _closes(start))
        if start and not (is_inside or in_string or start.startswith(("# ", "//"))):
            break
        # The lines of a long string need not be indented.
        in_string ^= len(re.findall(r'"""|`' + r"|'''", line)) % 2 == 1
        if in_string or (start and not start.startswith(("# ", "//"))):
            body.append(line)
    return "\n".join(body)
