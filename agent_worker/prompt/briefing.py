"""Builds the messages that tell the model its permissions, instructions and environment.

When one changes, a new message supersedes it. The old one is never edited.
"""

import re
import time
from collections.abc import Sequence
from datetime import date
from posixpath import basename, join
from xml.sax.saxutils import escape, unescape

from agent_worker.errors import TreadleError
from agent_worker.events import InstructionFile, InstructionsRead
from agent_worker.history import items
from agent_worker.history.items import Item, Message
from agent_worker.history.window import Window
from agent_worker.journal import Incoming
from agent_worker.prompt import prompt_text
from agent_worker.prompt.programs import describe_programs
from agent_worker.prompt.project import MAX_LISTED, Project, Skill, listing, read_project
from agent_worker.prompt.project_files import TELLING_NAMES
from agent_worker.rules import Rules
from agent_worker.sandbox.addresses import ANY_HOST
from agent_worker.sandbox.protocol import WORKSPACE
from agent_worker.tools import ToolContext

REREAD_SECONDS = 30
_WITHDRAWN = "What was given earlier under this heading no longer applies."


class Briefing:
    def __init__(
        self,
        context: ToolContext,
        branch: str,
        today: date,
        instructions: str,
        after_stop: bool = False,
    ) -> None:
        self.masker = context.masker
        self._after_stop = after_stop
        self._read_at = 0.0
        self._tool_context = context
        self._branch = branch
        self._today = today
        self._instructions = instructions
        self._rules: Rules | None = None
        self._project = Project()
        self._shown: list[str] = []
        """The messages whose files people were last shown."""
        self._messages: dict[str, Item] = {}
        self._empty: set[str] = set()

    def context(self, rules: Rules) -> list[Item]:
        """Returns the current context messages, in the order in which a window opens."""
        self._tool_context.follow(rules)
        self._tool_context.cwd = join(WORKSPACE, rules.folder).rstrip("/")
        stale = time.monotonic() - self._read_at > REREAD_SECONDS
        if rules != self._rules or self._tool_context.instructions_touched or stale:
            self._read_at = time.monotonic()
            self._rules, self._tool_context.instructions_touched = rules, False
            self._project = self._read_project(rules)
            imported = {basename(each.path) for each in self._project.files if each.was_given}
            self._tool_context.instruction_names = TELLING_NAMES | imported
            if not self._project.folder_exists:
                raise TreadleError(
                    f"The repository has no folder {rules.folder!r}. "
                    "Correct the working directory in the task's options, then retry."
                )
            self._write(rules)
        return [item for topic, item in self._messages.items() if topic not in self._empty]

    def recall(self, window: Window) -> None:
        """Restores the folder that the model was last told, which its pending calls assume."""
        if told := re.search("<cwd>(.*)</cwd>", _text(window.latest.get("environment"))):
            self._tool_context.cwd = unescape(told[1])

    def news(self, window: Window) -> list[Item]:
        """Returns the messages of the last `context` that the window does not have yet."""
        return [
            item
            for topic, item in self._messages.items()
            if _text(window.latest.get(topic)) != _text(item)
            and (topic in window.latest or topic not in self._empty)
        ]

    def take_files_read(self, window: Window) -> InstructionsRead | None:
        """Returns the files behind the last `context`, once, if they are news to the model."""
        topics = ("agents", "skills")
        texts = [_text(self._messages[topic]) for topic in topics]
        shown, self._shown = self._shown, texts
        if texts == shown or not any(item.tag in topics for item in self.news(window)):
            return None
        skills = _listed_skills(self._project)[:MAX_LISTED]
        files = [
            *self._project.files,
            *(InstructionFile(path=s.path, state="skill") for s in skills),
        ]
        return InstructionsRead(
            files=[
                InstructionFile(
                    path=self.masker.mask(each.path.removeprefix(f"{WORKSPACE}/")), state=each.state
                )
                for each in files
            ]
        )

    def take_notices(self) -> list[Item]:
        text, self._tool_context.notices = " ".join(dict.fromkeys(self._tool_context.notices)), []
        return [items.message("developer", f"<notice>\n{text}\n</notice>")] if text else []

    def requests(self, messages: Sequence[Incoming]) -> list[Item]:
        """Returns users' messages, each followed by the skills that it names as `$name`."""
        made: list[Item] = []
        if self._after_stop:
            # As a request, so that a compaction keeps it between the stopped one and the next.
            made.append(items.message("developer", prompt_text("stopped"), items.REQUEST))
        self._after_stop = False
        for each in messages:
            made.append(items.message("user", each.text, items.REQUEST, each.images))
            for name, skill in self._project.skills.items():
                if re.search(rf"(?<![\w$])\${re.escape(name)}(?![\w-])", each.text):
                    body = f"<name>{name}</name>\n<path>{skill.path}</path>\n{skill.text}"
                    text = self.masker.mask(f"<skill>\n{body}\n</skill>")
                    made.append(items.message("user", text, items.REQUEST))
        return made

    def _read_project(self, rules: Rules) -> Project:
        return read_project(self._tool_context.sandbox, rules.folder, self.masker.mask)

    def _write(self, rules: Rules) -> None:
        cwd = self._tool_context.cwd
        environment = (
            f"<cwd>{escape(cwd)}</cwd>\n<shell>bash</shell>\n<branch>{escape(self._branch)}</branch>"
            f"\n<current_date>{self._today}</current_date>"
            f"\n<programs>{describe_programs(self._project.programs)}</programs>"
        )
        heading = f"# AGENTS.md instructions for {cwd}\n\n"
        self._put("permissions", "permissions instructions", _permissions(rules))
        self._put("instructions", "developer_instructions", self._instructions)
        self._put("agents", "INSTRUCTIONS", self._project.agents_md, heading)
        self._put("skills", "skills", _skills(self._project))
        self._put("environment", "environment_context", environment)

    def _put(self, topic: str, element: str, body: str, heading: str = "") -> None:
        body = self.masker.mask(body.strip())
        (self._empty.discard if body else self._empty.add)(topic)
        text = f"{heading if body else ''}<{element}>\n{body or _WITHDRAWN}\n</{element}>"
        # What the repository says ranks with the user, never above.
        ours = topic in ("permissions", "instructions")
        self._messages[topic] = items.message("developer" if ours else "user", text, topic)


def _text(item: Item | None) -> str:
    return item.text if isinstance(item, Message) else ""


def _permissions(rules: Rules) -> str:
    network = "There is no network, so installing packages and fetching will fail."
    if ANY_HOST in (hosts := sorted(rules.rights.hosts)):
        network = "You can reach the internet, through the proxy in HTTPS_PROXY."
    elif hosts:
        network = f"Through the proxy in HTTPS_PROXY you can reach only: {', '.join(hosts)}."
    network += " Servers that you start on localhost do work."
    return "\n\n".join(
        [prompt_text(f"mode-{rules.mode}"), network, prompt_text(f"policy-{rules.policy}")]
    )


def _listed_skills(project: Project) -> list[Skill]:
    return [skill for skill in project.skills.values() if skill.listed]


def _skills(project: Project) -> str:
    lines = [f"{each.name}: {each.description} ({each.path})" for each in _listed_skills(project)]
    lead = "The repository has these skills. When one fits the task, read its file and follow it."
    return listing(lead, lines)
