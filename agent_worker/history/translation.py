"""Strips items of what only some models accept."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from agent_worker.history import items
from agent_worker.history.items import Call, Compaction, Item, Message, Output
from agent_worker.history.window import RequestConfig, Window

BROKEN_ARGUMENTS = "not_valid_json"
_NO_IMAGE = {"type": "input_text", "text": "[An image was here, which this model cannot take.]"}


def without_images(item: Item) -> Item:
    if not item.has_image:
        return item
    fields = item.fields()
    if isinstance(item, Output):
        fields["output"] = "\n".join(
            part.get("text", _NO_IMAGE["text"]) for part in fields["output"]
        )
    elif isinstance(item, Message):
        fields["content"] = [part if "text" in part else _NO_IMAGE for part in fields["content"]]
    return items.build(fields, item.tag)


def portable(
    history: Iterable[Item], stand_in: Callable[[], Sequence[Item]] | None = None
) -> list[Item]:
    """Returns only what any model accepts: messages, function calls and their outputs.

    They lose the ids and signatures that tie them to reasoning. A compaction item is replaced by
    `stand_in`, or stays if there is none.
    """
    kept: list[Item] = []
    for item in history:
        if isinstance(item, Compaction):
            kept += stand_in() if stand_in else [item]
        elif isinstance(item, Message | Call | Output):
            fields = item.fields()
            fields.pop("id", None)
            fields.pop(items.NATIVE, None)
            if item.type == "custom_tool_call":
                fields["arguments"] = json.dumps({"input": fields.pop("input", "")})
            fields["type"] = item.type.replace("custom_tool_call", "function_call")
            kept.append(items.build(fields, item.tag))
    return kept


def without_stale_thinking(history: list[Item], config: RequestConfig, old: Window) -> list[Item]:
    """Drops signed thinking from where a new window first differs from the old one.

    Its signature covers the instructions, the tools and all the items before it.
    """
    same, sent, sent_before = 0, config.sent(), old.config.sent()
    if all(sent.get(name) == sent_before.get(name) for name in ("instructions", "tools")):
        pairs = zip(history, old.items, strict=False)
        same = len(list(takewhile(lambda pair: pair[0].raw == pair[1].raw, pairs)))
    return [*history[:same], *portable(history[same:])]
