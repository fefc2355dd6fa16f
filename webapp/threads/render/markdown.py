"""Renders a model's Markdown. The only images that it loads are the message's own attachments."""

import re
from collections.abc import Sequence

import nh3
from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it.token import Token

from agent_worker.attachments import is_slow_to_parse
from agent_worker.events import Attachment
from agent_worker.lib.markdown import Markdown
from webapp.threads.render.highlight import highlight_lines, lexer_for_language


def _fence(code: str, language: str, _: str) -> str:
    return "\n".join(highlight_lines(code.splitlines(), lexer_for_language(language)))


def _attribute(_: str, name: str, value: str) -> str | None:
    if name not in ("href", "src") or re.fullmatch(r"(images|attachments)/attachment-\w+", value):
        return value
    # Models link to files by path, which leads nowhere on this site.
    return value if name == "href" and ":/" in value else None


_MARKDOWN = Markdown("js-default", {"highlight": _fence})
_CLEANER = nh3.Cleaner(
    attributes={"a": {"href", "title"}, "span": {"class"}, "ol": {"start"}, "img": {"src", "alt"}},
    url_schemes={"http", "https", "mailto"},
    attribute_filter=_attribute,
)


def markdown(text: str, attachments: Sequence[Attachment] = ()) -> SafeString:
    if is_slow_to_parse(text):
        return format_html("<pre>{}</pre>", text)
    tokens, attached = _MARKDOWN.parse(text), {each.target: each for each in attachments}
    for block in tokens:
        if block.children:
            block.children = _with_attachments(block.children, attached)
    return mark_safe(_CLEANER.clean(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})))


def _with_attachments(tokens: list[Token], attached: dict[str, Attachment]) -> list[Token]:
    """Replaces each image, and points links at their attachments."""
    result: list[Token] = []
    linked, in_link = None, False
    for token in tokens:
        if token.type == "image":
            target = str(token.attrs["src"])
            result.append(_html(_image(target, token.content, attached.get(target), in_link)))
            continue
        result.append(token)
        if token.type == "link_open":
            linked, in_link = attached.get(str(token.attrs["href"])), True
            if linked and linked.id:
                token.attrs["href"] = _address(linked)
        elif token.type == "link_close":
            result.append(_html(_remark(linked) if linked else ""))
            in_link = False
    return result


def _image(target: str, caption: str, attachment: Attachment | None, in_link: bool) -> str:
    if attachment is None:
        # Only a link: fetching it would tell its host whatever a model had put into the address.
        address, content = target, format_html("{}", caption or target)
    elif attachment.is_image:
        address = _address(attachment)
        content = format_html('<img src="{}" alt="{}">', address, caption or attachment.name)
    else:
        address, content = _address(attachment), format_html("{}", caption or attachment.name)
    link = content if in_link else format_html('<a href="{}">{}</a>', address, content)
    return link + (_remark(attachment) if attachment else "")


def _address(attachment: Attachment) -> str:
    """Returns an address below the page's own, which is the task's or that of its review."""
    return f"{'images' if attachment.is_image else 'attachments'}/{attachment.id}"


def _remark(attachment: Attachment) -> str:
    if attachment.is_image:
        return ""
    text = f"{attachment.name}, {filesizeformat(attachment.size)}"
    if attachment.problem:
        text = f"{attachment.name} is not attached: {attachment.problem}"
    return format_html(' <span class="hint">({})</span>', text)


def _html(content: str) -> Token:
    return Token("html_inline", "", 0, content=content)
