"""Provides the languages and package managers that a project asks for, and says what it got."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from agent_worker.environment.guest.toolbox import RECORD, dotted
from agent_worker.environment.guest_call import TOOLS, installing
from agent_worker.environment.versions import ANY, Span, overlap, read_range, series
from agent_worker.lib.stop import Stop
from agent_worker.sandbox.protocol import Command, Sandbox

Source = Literal["conda", "pip", "npm", "language"]


@dataclass(frozen=True)
class Tool:
    title: str
    probe: str
    """Prints the version first, and fails if a part that projects need is missing."""
    package: str
    source: Source = "conda"
    extras: tuple[str, ...] = ()
    """More arguments for micromamba."""
    preferred: str = ""
    """The series to install where a range leaves the choice. Packages lag behind the newest."""
    series_length: int = 1
    """How many of a version's numbers a close substitute shares."""
    language: str = ""
    """For a package manager, what it runs on."""
    programs: tuple[str, ...] = ()


def _manager(title: str, language: str, source: Source, *programs: str) -> Tool:
    probe = f"{programs[0]} --version"
    alone = ("--no-deps",)  # Maven and Gradle would bring another Java than the project's.
    return Tool(title, probe, title.lower(), source, alone, language=language, programs=programs)


# Languages come first, since the managers are installed with them.
_TOOLS = {
    "python": Tool(
        "Python",
        "python3 -V && python3 -Ic 'import ensurepip, venv'",
        "python",
        extras=("pip",),
        preferred="3.12 3.13 3.11 3.14",
        series_length=2,
    ),
    "node": Tool("Node", "node --version && command -v npm", "nodejs", preferred="22 24 20"),
    "go": Tool("Go", "GOTOOLCHAIN=local go version", "go-nocgo", series_length=2),
    "rust": Tool(
        "Rust",
        "export RUSTUP_AUTO_INSTALL=0; rustc -V && cargo -V",
        "rust",
        # Its other dependencies are a C compiler that it does not call.
        extras=("rust-std-{machine}-unknown-linux-gnu", "--no-deps"),
        series_length=2,
    ),
    "java": Tool("Java", "javac -version", "openjdk", preferred="17 21 25"),
    "ruby": Tool(
        "Ruby", "ruby -v && command -v bundle", "ruby", preferred="3.3 3.4", series_length=2
    ),
    "uv": _manager("uv", "python", "pip", "uv", "uvx"),
    "poetry": _manager("Poetry", "python", "pip", "poetry"),
    "pnpm": _manager("pnpm", "node", "npm", "pnpm", "pnpx"),
    "yarn": _manager("Yarn", "node", "npm", "yarn", "yarnpkg"),
    "bun": _manager("Bun", "node", "npm", "bun", "bunx"),
    "maven": _manager("Maven", "java", "conda", "mvn"),
    "gradle": _manager("Gradle", "java", "conda", "gradle"),
    "bundler": _manager("Bundler", "ruby", "language", "bundle"),
}
NAMES = tuple(_TOOLS)
_NODE_LTS = {"fermium": 14, "gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}
_ALIASES = {f"lts/{name}": str(major) for name, major in _NODE_LTS.items()}
_ALIASES |= dict.fromkeys(["lts", "lts/*"], "22 || 24")
_ALIASES |= dict.fromkeys(["stable", "latest", "current", "node", "system"], "")
# What version managers write around the number.
_DECORATION = re.compile(
    r"^(c?python|ruby|go|temurin|openjdk|adoptopenjdk|corretto|zulu|liberica)[-@]?(?=\d)"
    r"|-(tem|open|amzn|zulu|librca|ms)$"
)
_SERVERS = ("PostgreSQL", "MySQL", "MariaDB", "Redis", "Valkey")
_RECORD = TypeAdapter(dict[str, tuple[str, tuple[int, int, int]]])


class Provided(NamedTuple):
    sentence: str
    as_asked: bool


def allowed(name: str, asked: str) -> list[Span]:
    """Returns the versions that satisfy a request. There are none if it cannot be read."""
    text = _DECORATION.sub("", asked.lstrip("\ufeff").strip().lower())
    if name == "java":
        text = re.sub(r"(?<![\d.])1\.(?=[5-9]\b)", "", text)
    like_npm = (_TOOLS[name].language or name) not in ("python", "ruby")
    try:
        return read_range(_ALIASES.get(text, text), like_npm=like_npm)
    except ValueError:
        return []


def plan(name: str, asked: str) -> list[dict[str, object]]:
    """Returns the steps to try: what was asked, then its series, then any version."""
    tool, fitting = _TOOLS[name], allowed(name, asked)
    close = [series(*span.low[: tool.series_length]) for span in fitting if any(span.low)]
    purposes = [_shown(asked) or "any version", "a close version", "any version"]
    steps: list[dict[str, object]] = []
    tried: list[Span] = []
    for spans, purpose in zip([fitting, close, ANY], purposes, strict=True):
        choices = (overlap(spans, read_range(each)) for each in tool.preferred.split())
        best = next(filter(None, choices), [])
        attempts = dict.fromkeys([*reversed(best), *reversed(spans)])
        install = [span for span in attempts if span not in tried]
        tried += install
        steps.append({"accept": spans, "install": install, "purpose": purpose})
    return steps


def script(wanted: Mapping[str, str]) -> str:
    """Returns a line of Bash that goes before a setup script, and puts the tools on its PATH."""
    orders = [
        vars(_TOOLS[name])
        | {"name": name, "plan": plan(name, asked), "fitting": allowed(name, asked)}
        | {"if_fits": _remark(asked, True), "if_not": _remark(asked, False)}
        for name, asked in _with_languages(wanted).items()
    ]
    return installing("runtimes", wanted=orders) if orders else ""


def script_for_open_sandbox(wanted: Mapping[str, str]) -> str:
    """Returns Bash that provides the tools to later commands, whose PATH it cannot change."""
    link = f'case $folder in {TOOLS}/*) cp -sn "$folder"/* ~/.local/bin;; esac'
    return f"{script(wanted)}mkdir -p ~/.local/bin; IFS=:; for folder in $PATH; do {link}; done"


def provided(
    sandbox: Sandbox, wanted: Mapping[str, str], stop: Stop | None = None
) -> list[Provided]:
    """Says what a setup provided, services included, in any sandbox that has its cache."""
    read = Command(["cat", f"{TOOLS}/{RECORD}"], 30, keep=16 * 1024, system=True)
    printed = sandbox.run(read, stop).head
    try:
        record = _RECORD.validate_json(printed)
    except ValidationError:
        record = {}
    # A setup script can write the record, so only numbers and known names are taken from it.
    found = [
        Provided(f"Treadle cannot provide {_shown(name)}.", False)
        for name in wanted
        if name not in _TOOLS
    ]
    for name, asked in _with_languages(wanted).items():
        title = _TOOLS[name].title
        if name in record:
            version = record[name][1]
            fits = any(low <= version < high for low, high in allowed(name, asked))
            found.append(Provided(f"{title} {dotted(version)}{_remark(asked, fits)}", fits))
        else:
            found.append(Provided(f"{title} was not set up.", False))
    for title in _SERVERS:
        product, version = record.get(title.lower(), ("", (0, 0, 0)))
        if product in _SERVERS:
            number = dotted(version[:2] if product == "PostgreSQL" else version)
            role = "is installed" if product == title else f"stands in for {title}"
            found.append(Provided(f"{product} {number} {role}.", product == title))
    return found


def _with_languages(wanted: Mapping[str, str]) -> dict[str, str]:
    needed = {*wanted, *(_TOOLS[name].language for name in wanted if name in _TOOLS)}
    return {name: wanted.get(name, "") for name in _TOOLS if name in needed}


def _remark(asked: str, fits: bool) -> str:
    if not asked.strip():
        return " is installed."
    if fits:
        return f" is installed. The project asks for {_shown(asked)}."
    return f" is installed in place of {_shown(asked)}, which could not be provided."


def _shown(text: str) -> str:
    """Returns a repository's text as a short quotation, on one line."""
    plain = re.sub(r"[^\w .,*+/<>=!~^|@-]", "?", text.strip()[:80])
    return f"`{plain}`" if plain else ""
