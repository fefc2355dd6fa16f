"""Reads Markdown from a forge as a person sees it there, so that nothing hidden counts."""

import re
import unicodedata
from functools import cache
from html.parser import HTMLParser
from typing import TYPE_CHECKING

import nh3

from agent_worker.lib.text import clean_text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_CHARACTERS = 100_000
MAX_TAGS = 3000
"""Parsing HTML as a browser does can take time quadratic in the number of tags."""

_CLEANER = nh3.Cleaner(attributes={"a": {"href"}}, url_schemes={"http", "https"})
_BEFORE = {"li": "- ", "pre": "```\n", "blockquote": "<quote>", "img": "[image]", "br": "\n"}
_BEFORE |= {f"h{level}": "#" * level + " " for level in range(1, 7)}
_AFTER = {"pre": "```\n", "blockquote": "</quote>", "p": "\n", "td": " | ", "th": " | "}
_NOT_SAID = ("blockquote", "pre", "code")
# GitLab quotes what stands between two lines of ">>>".
_FENCED_QUOTE = re.compile(r"(?ms)^>{3,}[^\S\n]*$.*?(^>{3,}[^\S\n]*$|\Z)")
# Blank, though Unicode files them as letters or marks.
_BLANK = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # Slow to load, and most commands never need it.

    return MarkdownIt("commonmark").enable("table")


class _Reader(HTMLParser):
    def __init__(self, markdown: str) -> None:
        super().__init__()
        self.seen: list[str] = []
        self.said: list[str] = []
        """The text that is neither quoted nor code."""
        self._depth = dict.fromkeys(_NOT_SAID, 0)
        self._address = ""
        source = clean_text(markdown[:MAX_CHARACTERS])
        pieces = _parser().render(source).split("<", MAX_TAGS + 1)
        self.feed(_CLEANER.clean("<".join(pieces[: MAX_TAGS + 1])))
        self.close()
        if pieces[MAX_TAGS + 1 :] or markdown[MAX_CHARACTERS:]:
            self.seen.append("\n[The rest is left out.]")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._mark(tag, _BEFORE)
        if tag in self._depth:
            self._depth[tag] += 1
        if tag == "a":
            self._address = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        self._mark(tag, _AFTER)
        if tag in self._depth:
            self._depth[tag] -= 1
        # Without its query and fragment, where a link could carry a text of its own.
        address = re.match(r"https?://[\w./:~-]{1,200}", self._address)
        if tag == "a" and address and address[0] not in self.seen[-2]:
            self.seen.append(f" ({address[0]})")

    def handle_data(self, data: str) -> None:
        shown = (c for c in data if c in "\n\t" or unicodedata.category(c) not in ("Cc", "Cf"))
        self.seen.append(text := _BLANK.sub("", "".join(shown)))
        self.said.append(" " if any(self._depth.values()) else text)

    def _mark(self, tag: str, marks: dict[str, str]) -> None:
        inline_code = tag == "code" and not self._depth["pre"]
        self.seen.append("`" if inline_code else marks.get(tag, ""))


def visible_text(markdown: str) -> str:
    """Returns the text without comments, alt text, attributes or invisible characters."""
    return re.sub(r"\n{3,}", "\n\n", "".join(_Reader(markdown).seen)).strip()


def plain_line(text: str) -> str:
    """Returns a title, which is not Markdown, as one line of visible characters."""
    return " ".join(_BLANK.sub("", "".join(filter(str.isprintable, text))).split())


def own_words(markdown: str) -> str:
    """Returns what the author wrote, leaving out quotes and code."""
    # A mail client that does not quote with ">" puts the earlier message below such a line.
    own = re.split(r"(?m)^(-{3,} ?Original Message|On .{5,200} wrote:\s*$)", markdown)[0]
    return "".join(_Reader(_FENCED_QUOTE.sub("\n", own)).said)


def mention_of(handles: list[str]) -> re.Pattern[str]:
    """Matches a whole @handle, but not part of a longer handle, package name or address."""
    names = "|".join(map(re.escape, sorted(handles, key=len, reverse=True)))
    return re.compile(rf"(?<![\w/@.-])@({names})(?![\w/@-]|\.\w)", re.IGNORECASE)
