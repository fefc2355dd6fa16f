"""Turns the markup of a Slack message back into what its author typed."""

import re
from collections.abc import Callable

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>|&(amp|lt|gt);")
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">"}
_CONSENT = re.compile(
    r"(?i)\b(y|yes|yep|yeah|ok|okay|sure|lgtm|allow|approved?|go ahead|do it|once|please)\b"
    r"|:(\+1|white_check_mark|skin-tone-\d):"
)


def mentions(text: str, person: str) -> bool:
    return bool(re.search(rf"<@{person}[|>]", text))


def without_address(text: str, person: str) -> str:
    """Removes a mention with which the text begins or ends, and any greeting before it."""
    mention = rf"<@{person}(\|[^<>]*)?>"
    text = re.sub(rf"^\s*((?i:hey|hi|hello),?\s+)?{mention}[,:]?", "", text)
    return re.sub(rf"{mention}$", "", text.strip()).strip()


def is_aside(text: str) -> bool:
    """Says whether a reply is meant for people: it begins with a mention, or with "aside"."""
    return bool(re.match(r"\s*(<@|<!(?!date)|\(?(?i:aside)\s*[:)])", text))


def is_only_consent(text: str) -> bool:
    """Says whether a reply is no more than a yes, such as "OK, go ahead" or a thumbs-up."""
    rest, found = _CONSENT.subn("", text)
    return found > 0 and not rest.strip(" \n,.!")


def as_typed(text: str, name_of: Callable[[str], str]) -> str:
    """Undoes Slack's escapes and links. `name_of` names a person or a channel by its id."""

    def restore(found: re.Match[str]) -> str:
        if found[3]:
            return _ENTITIES[found[3]]
        target, label = as_typed(found[1], name_of), as_typed(found[2] or "", name_of)
        sign, rest = target[0], target[1:]
        if sign in "@#":
            return sign + (label or name_of(rest))
        if sign == "!":  # Everyone, a group of people, or a date.
            return label or f"@{rest.partition('^')[0]}"
        return _link(target, label)

    return _TOKEN.sub(restore, text)


def _link(url: str, label: str) -> str:
    # Slack links whatever looks like a host or an address, such as setup.py or git@example.com.
    if label and (url in (f"http://{label}", f"mailto:{label}") or url.startswith("tel:")):
        return label
    # It also shows a pasted address without its scheme, or with a part cut out.
    shown = label.partition("…")[0]
    is_address = shown.startswith("http") or "/" in shown or "." in shown
    if not label or (is_address and re.match(rf"(https?://)?(www\.)?{re.escape(shown)}", url)):
        return url
    return f"{label} ({url})"
