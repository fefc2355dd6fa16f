"""The prompt: base instructions, and the messages that come before the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from typing import Literal
from xml.sax.saxutils import escape

from agent_worker import items
from agent_worker.items import Item, Message
from agent_worker.sandbox.protocol import WORKSPACE

BASE_INSTRUCTIONS = files(__name__).joinpath("base.md").read_text("utf-8")
_PERMISSIONS = files(__name__).joinpath("permissions.md").read_text("utf-8")
_WITHDRAWN = "The instructions given earlier under this heading no longer apply."


@dataclass(frozen=True)
class Context:
    """What the model should know about its situation as a worker takes up the thread."""

    branch: str
    today: date
    developer_instructions: str = ""
    agents_md: str = ""
    notice: str = ""
    """What is unusual about the sandbox, or has happened to it since the model's last step."""

    def news(self, history: Sequence[Item]) -> list[Item]:
        """The messages that the history lacks. Earlier ones are superseded, never edited."""
        said = [item for item in history if isinstance(item, Message)]
        news = []
        for role, opening, body, closing in self._sections():
            earlier = [m.text for m in said if m.role == role and m.text.startswith(opening)]
            text = f"{opening}{body.strip() or _WITHDRAWN}{closing}"
            if (body.strip() or earlier) and earlier[-1:] != [text]:
                news.append(items.message(role, text))
        if self.notice:
            news.append(items.message("developer", f"<notice>\n{self.notice}\n</notice>"))
        return news

    def _sections(self) -> list[tuple[Literal["user", "developer"], str, str, str]]:
        environment = (
            f"<cwd>{WORKSPACE}</cwd>\n<shell>bash</shell>\n<branch>{escape(self.branch)}</branch>\n"
            f"<current_date>{self.today}</current_date>"
        )
        agents_heading = f"# AGENTS.md instructions for {WORKSPACE}\n\n<INSTRUCTIONS>\n"
        return [
            (
                "developer",
                "<permissions instructions>\n",
                _PERMISSIONS,
                "\n</permissions instructions>",
            ),
            (
                "developer",
                "<developer_instructions>\n",
                self.developer_instructions,
                "\n</developer_instructions>",
            ),
            ("user", agents_heading, self.agents_md, "\n</INSTRUCTIONS>"),
            ("user", "<environment_context>\n", environment, "\n</environment_context>"),
        ]
