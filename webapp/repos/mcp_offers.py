"""Reads the MCP servers that a repository's .mcp.json offers, and fills in their variables."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256

from agent_worker.errors import TreadleError
from agent_worker.lib.text import replace_surrogates
from agent_worker.sandbox.protocol import HOME, WORKSPACE
from webapp.repos import mcp_json, mcp_keys
from webapp.repos.mcp_json import Server

MAX_OFFERS = 50

_VARIABLE = re.compile(r"\$\{(?:env:|input:)?([A-Za-z_][\w.-]*)(?::-([^}]*))?\}", re.ASCII)
_KNOWN = {"HOME": HOME} | dict.fromkeys(("CLAUDE_PROJECT_DIR", "PWD", "workspaceFolder"), WORKSPACE)


@dataclass(frozen=True)
class Offer:
    name: str
    version: str
    """A hash of its entry, so that an admin adds exactly what they were shown."""
    server: Server = field(default_factory=Server)
    problem: str = ""
    """Why it cannot be added."""

    @property
    def target(self) -> str:
        return "" if self.problem else self.server.line()

    @property
    def is_remote(self) -> bool:
        return not self.server.command

    @property
    def values(self) -> dict[str, str]:
        """Returns its variables or headers. One that holds a placeholder is asked for."""
        return {
            name: f"${{{name}}}" if mcp_json.is_placeholder(_VARIABLE.sub("", text)) else text
            for name, text in self.server.pairs().items()
        }

    @property
    def shown_target(self) -> str:
        return (mcp_keys.shown_url if self.is_remote else mcp_keys.shown_command)(self.target)

    @property
    def shown_values(self) -> dict[str, str]:
        return {name: mcp_keys.shown_value(name, text) for name, text in self.values.items()}

    @property
    def shown_variables(self) -> dict[str, str | None]:
        defaults = self.variables.items()
        return {name: text and mcp_keys.shown_value(name, text) for name, text in defaults}

    @property
    def variables(self) -> dict[str, str | None]:
        """Returns the names to ask for, each with its default, or None if it is required."""
        found: dict[str, str | None] = {}
        for match in _VARIABLE.finditer("\n".join([self.target, *self.values.values()])):
            if match[1] not in _KNOWN and (match[1] not in found or match[2] is None):
                found[match[1]] = match[2]
        return found

    def filled(self, typed: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Returns the target and the values to save."""
        if self.problem:
            raise TreadleError(self.problem)
        given = {name: text for name, text in typed.items() if text}
        if unknown := [name for name in given if name not in self.variables]:
            raise TreadleError(f"{self.name} has no variable {unknown[0]}.")
        required = (name for name, default in self.variables.items() if default is None)
        if missing := [name for name in required if name not in given]:
            raise TreadleError(f"Give a value for {', '.join(missing)}.")
        values = {name: _expand(text, given) for name, text in self.values.items()}
        if self.is_remote:
            return Server(url=_expand(self.server.url, given)).target(), values
        # A command is shown to admins, so it only names what the admin typed.
        names = {name: _shell_name(name, given[name], values) for name in given}
        line = self.server.line(lambda word: _quote(word, names))
        return _refer(line, names), {names[name]: given[name] for name in given} | values


def read_offers(text: str) -> list[Offer]:
    try:
        entries = mcp_json.servers_in(mcp_json.parse(text)) if text.strip() else {}
    except TreadleError as error:
        raise TreadleError(f"Treadle cannot read .mcp.json. {error}") from None
    offers = (_offer(key, entry) for key, entry in list(entries.items())[:MAX_OFFERS])
    return list({offer.name: offer for offer in offers}.values())


def _offer(key: str, entry: object) -> Offer:
    name = mcp_json.server_name(key) or "server"
    text = json.dumps(entry, ensure_ascii=False)
    version = sha256(json.dumps(entry).encode()).hexdigest()[:32]
    try:
        server = mcp_json.validated(json.loads(replace_surrogates(text)))
        if not (server.url.startswith("${") and server.type != "sse"):
            server.target()
    except TreadleError as error:
        return Offer(name, version, problem=str(error))
    return Offer(name, version, server)


def _expand(text: str, given: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda m: given.get(m[1]) or _KNOWN.get(m[1]) or m[2] or "", text)


def _shell_name(name: str, value: str, values: Mapping[str, str]) -> str:
    """Returns a name for a typed value that none of the server's own variables has."""
    name = re.sub(r"\W", "_", name)
    while values.get(name, value) != value:
        name += "_"
    return name


def _quote(word: str, names: Mapping[str, str]) -> str:
    """Quotes an argument, but for the variables in it that were given a value."""
    pieces, start = [], 0
    for match in _VARIABLE.finditer(word):
        if match[1] in names:
            before = _expand(word[start : match.start()], {})
            pieces += [shlex.quote(before) if before else "", match[0]]
            start = match.end()
    rest = _expand(word[start:], {})
    return "".join(pieces) + (shlex.quote(rest) if rest or not pieces else "")


def _refer(line: str, names: Mapping[str, str]) -> str:
    """Turns the variables that are left in a command line into the shell's own."""
    return _VARIABLE.sub(
        lambda match: f'"${names[match[1]]}"' if match[1] in names else _expand(match[0], {}), line
    )
