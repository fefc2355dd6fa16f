"""Builds messages in Block Kit.

Text that is not Treadle's own goes only into the `text` elements of rich text, which Slack shows
as they are. So it mentions nobody, and holds no link that could unfurl.
"""

import re

from webapp.slack.client import Json

MAX_CHARACTERS = 2800
MAX_OPTIONS = 100
_MAX_LABEL = 75
_MAX_URL = 3000


def message(summary: str, *blocks: Json | None) -> Json:
    """Makes a message. Slack parses `summary`, so it must be in Treadle's own words."""
    return {"text": summary, "blocks": [each for each in blocks if each]}


def note(summary: str, text: str, *elements: Json | None) -> Json:
    return message(summary, paragraph(text), actions(*elements))


def heading(bold: str, rest: str = "") -> Json:
    words = [{"type": "text", "text": bold, "style": {"bold": True}}]
    if rest:
        words.append({"type": "text", "text": f"  {shortened(rest)}"})
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": words}]}


def paragraph(text: str) -> Json | None:
    return _rich_text([("section", shortened(text))])


def code(text: str) -> Json | None:
    return _rich_text([("preformatted", text)])


def markdown(text: str) -> Json | None:
    """Shows Markdown as it was written, except that fenced code is set as code."""
    parts = re.split(r"(?m)^```[^`\n]*$", shortened(text), maxsplit=20)
    kinds = ("section", "preformatted")
    return _rich_text([(kinds[at % 2], part.strip("\n")) for at, part in enumerate(parts)])


def actions(*elements: Json | None) -> Json | None:
    present = [each for each in elements if each]
    return {"type": "actions", "elements": present} if present else None


def button(label: str, action: str, value: str, style: str = "") -> Json:
    made = {"type": "button", "text": _label(label), "action_id": action, "value": value}
    return made | {"style": style} if style else made


def link_button(label: str, url: str) -> Json | None:
    """Makes a button that opens a page. Unlike a link in text, it never unfurls."""
    if not url.startswith(("http://", "https://")) or len(url) > _MAX_URL:
        return None
    return {"type": "button", "text": _label(label), "url": url}


def menu(placeholder: str, action: str, options: dict[str, str]) -> Json:
    """Makes a menu from each option's value and label."""
    listed = [{"text": _label(label), "value": value} for value, label in options.items()]
    return {
        "type": "static_select",
        "placeholder": _label(placeholder),
        "action_id": action,
        "options": listed[:MAX_OPTIONS],
    }


def shortened(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"{text[:MAX_CHARACTERS]}… (The rest is in Treadle.)"


def _label(text: str) -> Json:
    fitting = text if len(text) <= _MAX_LABEL else f"…{text[1 - _MAX_LABEL :]}"
    return {"type": "plain_text", "text": fitting, "emoji": False}


def _rich_text(parts: list[tuple[str, str]]) -> Json | None:
    elements = [
        {"type": f"rich_text_{kind}", "elements": [{"type": "text", "text": text}]}
        for kind, text in parts
        if text.strip()
    ]
    return {"type": "rich_text", "elements": elements} if elements else None
