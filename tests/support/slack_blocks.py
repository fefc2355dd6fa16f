"""Block Kit's documented limits, for the parts of it that Treadle uses."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator


def _text(longest):
    return Annotated[str, Field(min_length=1, max_length=longest)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Label(_Strict):
    type: Literal["plain_text"]
    text: _text(75)
    emoji: bool = True


class _Button(_Strict):
    type: Literal["button"]
    text: _Label
    action_id: _text(255) = None
    value: _text(2000) = None
    url: _text(3000) = None
    style: Literal["primary", "danger"] = None


class _Option(_Strict):
    text: _Label
    value: _text(150)


class _Menu(_Strict):
    type: Literal["static_select"]
    placeholder: _Label
    action_id: _text(255)
    options: Annotated[list[_Option], Field(min_length=1, max_length=100)]


class _Actions(_Strict):
    type: Literal["actions"]
    block_id: _text(255) = None
    elements: Annotated[list[_Button | _Menu], Field(min_length=1, max_length=25)]

    @model_validator(mode="after")
    def _ids_differ(self):
        ids = [each.action_id for each in self.elements if each.action_id]
        assert len(ids) == len(set(ids))
        return self


class _Words(_Strict):
    """Slack has elements for mentions and links too. Here they are faults."""

    type: Literal["text"]
    text: _text(3000)
    style: dict[Literal["bold"], bool] = None


class _Part(_Strict):
    type: Literal["rich_text_section", "rich_text_preformatted"]
    elements: Annotated[list[_Words], Field(min_length=1)]


class _RichText(_Strict):
    type: Literal["rich_text"]
    block_id: _text(255) = None
    elements: Annotated[list[_Part], Field(min_length=1)]


class _Message(BaseModel):
    text: _text(4000)
    blocks: Annotated[list[_RichText | _Actions], Field(min_length=1, max_length=50)]


def check_message(arguments):
    """Says what Slack would refuse in a message, or would turn into a mention or a link."""
    try:
        message = _Message.model_validate(arguments)
    except ValidationError as error:
        return str(error)
    return f"Slack would parse {message.text!r}" if re.search(r"[<@]|\w\.\w", message.text) else ""
