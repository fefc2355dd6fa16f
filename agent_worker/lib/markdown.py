"""Parses the model's messages, both to find their attachments and to show them."""

from markdown_it import MarkdownIt

from agent_worker.lib.text import SANDBOX_SCHEME


class Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return bool(SANDBOX_SCHEME.match(url)) or super().validateLink(url)


parse = Markdown("js-default").parse
