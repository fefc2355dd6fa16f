"""Filters for text that people, models and commands wrote. None lets markup through."""

import re
from datetime import datetime, timedelta
from itertools import islice

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.timesince import timesince

from agent_worker.events import CallFinished, CallStarted
from agent_worker.tools.output import readable
from webapp.threads import wording
from webapp.threads.render import colours
from webapp.threads.render.markdown import markdown

register = template.Library()

PREVIEW_LINES = 3

_QUOTATION = re.compile(r'^<untrusted source="([^"\n]{1,500})">\n(.*?)\n</untrusted>$', re.M | re.S)
# Meant for the model. To people, the frame of a quotation says the same.
_WARNING = re.compile(r"^Text in <untrusted> tags is material .{0,150} or other work\.\n*", re.M)
MAX_QUOTATIONS = 200
_CODE = re.compile(r"(?<!`)`([^`\n]{1,500})`(?!`)|^&gt; (.*)", re.M)


@register.filter
def terminal(text: str) -> str:
    """Returns text as a terminal would leave it, so a progress bar shows only its last state."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return "\n".join(lines).rstrip().lstrip("\n")


@register.filter
def output(event: CallStarted | CallFinished) -> str:
    return terminal(event.coloured or event.output) if isinstance(event, CallFinished) else ""


@register.filter
def last_lines(text: str) -> str:
    lines = (line for line in reversed(text.split("\n")) if readable(line.encode()).strip(" \t-=_"))
    telling = [re.sub(r"\x1b[^m]*$", "", line[:400]) for line in islice(lines, PREVIEW_LINES)]
    return "\n".join(reversed(telling))


@register.filter
def quotations(text: str) -> list[tuple[str, str]]:
    """Splits a message into pairs of source and text. The author's own words have no source."""
    if not 0 < text.count("<untrusted source=") <= MAX_QUOTATIONS:
        return [("", text)]
    first, *rest = _QUOTATION.split(text)
    parts = [("", _WARNING.sub("", first).strip())]
    for source, quoted, own in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts += [(source, quoted), ("", own.strip())]
    return [(source, part) for source, part in parts if source or part]


@register.filter
def with_code(text: str) -> SafeString:
    """Escapes a person's words, and marks `names`, as `@` writes them, and quoted lines of code."""

    def mark(found: re.Match[str]) -> str:
        return f"<code>{found[1]}</code>" if found[1] else f"<q>{found[2]}</q>"

    return mark_safe(_CODE.sub(mark, escape(text)))


@register.filter
def is_long(text: str) -> bool:
    """Says whether text needs a scrolling box, which the keyboard must be able to reach."""
    return len(text) > 1000 or text.count("\n") > 14


@register.filter
def patch_html(patch: str) -> SafeString:
    """Wraps each line of a patch in a span whose class says what kind of line it is."""
    kinds = {"+": "added", "-": "removed", "*": "hunk", "@": "hunk"}
    lines = (line for line in patch.strip().split("\n") if not re.match(r"\*\*\* \w+ Patch", line))
    spans = ((kinds.get(line[:1], "kept"), line) for line in lines)
    return format_html_join("", '<span class="{}">{}</span>', spans)


@register.filter
def marked_if(text: str, is_match: bool) -> str:
    return format_html("<mark>{}</mark>", text) if is_match else text


@register.simple_block_tag
def one_line(content: SafeString) -> SafeString:
    """Joins the block's lines, so that a long text for an attribute can wrap in its template."""
    return mark_safe(" ".join(content.split()))


@register.filter
def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@register.filter
def ago(moment: datetime) -> str:
    recent = timezone.now() - moment < timedelta(minutes=1)
    return "just now" if recent else f"{timesince(moment, depth=1)} ago"


@register.filter
def compact(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1000:.1f}k" if number < 999_950 else f"{number / 1e6:.1f}M"


@register.filter
def visible(text: str) -> str:
    """Spells out the characters with which a command could look like another."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


register.filter(wording.dollars)
register.filter("colours", colours.as_html)
register.filter(markdown)
