"""Works out what a repository tells the agent: AGENTS.md, other agents' files, and skills."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from posixpath import basename, dirname, join, normpath

from agent_worker.events import InstructionFile
from agent_worker.lib.decoding import decode
from agent_worker.lib.text import clean_text
from agent_worker.prompt.markdown import imports, split_front_matter
from agent_worker.prompt.programs import read_programs
from agent_worker.prompt.project_files import (
    AGENTS_NAMES,
    IMPORTING_NAMES,
    MAX_AGENTS_BYTES,
    PLAIN_NAMES,
    READ_BYTES,
    RULE_FOLDERS,
    Record,
    fetch_files,
    find_files,
)
from agent_worker.sandbox.protocol import WORKSPACE, Sandbox

MAX_SKILL_BYTES = 32_768
MAX_LISTED = 50
MAX_IMPORT_DEPTH = 5
MAX_IMPORTS = 200
"""How many paths are tried, in all."""

_NAMES = "|".join(map(re.escape, (*AGENTS_NAMES, *IMPORTING_NAMES, *PLAIN_NAMES)))
_RULES = "|".join(map(re.escape, RULE_FOLDERS))
_GOVERNED_FOLDER = re.compile(rf"(.*?)/(?:{_NAMES}|(?:{_RULES})/.*\.mdc?)")
_OTHER_NAMES = "Treat each file that is given or listed here as an AGENTS.md, whatever its name."

Mask = Callable[[str], str]


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    text: str
    listed: bool = True
    """False if only a person may call for it."""


@dataclass(frozen=True)
class Project:
    agents_md: str = ""
    skills: dict[str, Skill] = field(default_factory=dict)
    folder_exists: bool = True
    files: list[InstructionFile] = field(default_factory=list)
    """What became of each instruction file, for people to see."""
    programs: dict[str, str] = field(default_factory=dict)
    """The common runtimes and tools that are on the PATH, with the versions that are known."""


@dataclass(frozen=True)
class _Document:
    source: Record
    text: str
    depth: int = 0
    """How many imports lead to it."""

    @property
    def is_agents_md(self) -> bool:
        return not self.depth and basename(self.source.path) in AGENTS_NAMES


def read_project(sandbox: Sandbox, folder: str, mask: Mask = str) -> Project:
    parts = folder.split("/") if folder else []
    folders = [join(WORKSPACE, *parts[:depth]) for depth in range(len(parts) + 1)]
    records = find_files(sandbox, folders)
    reader = _Reader(sandbox, mask)
    for record in records:
        reader.add(record)
    reader.follow_imports()
    text, files = reader.joined(_elsewhere(records, folders))
    exists = all(record.kind != "missing" for record in records)
    programs = b"".join(record.content for record in records if record.kind == "programs")
    found = read_programs(programs.decode(errors="replace"))
    return Project(text, _skills(records, mask), exists, files, found)


def listing(lead: str, lines: list[str]) -> str:
    """Returns a list under its lead, or nothing if it is empty."""
    shown = [f"- {line}" for line in lines[:MAX_LISTED]]
    if more := lines[MAX_LISTED:]:
        shown.append(f"[And {len(more)} more.]")
    return "\n".join([lead, *shown]) if shown else ""


class _Reader:
    """Collects the files to give whole, the rules to list, and the paths that were refused."""

    def __init__(self, sandbox: Sandbox, mask: Mask) -> None:
        self._sandbox = sandbox
        self._mask = mask
        self._documents: list[_Document] = []
        self._rules: dict[str, str] = {}
        """When each listed rule applies, by its path."""
        self._outside: list[str] = []

    def add(self, record: Record) -> None:
        if record.kind == "outside":
            self._outside.append(record.path)
        elif record.kind in RULE_FOLDERS:
            fields, body = split_front_matter(_text(record, self._mask))
            if condition := _condition(record, fields):
                self._rules[record.path] = condition
            else:
                self._insert(len(self._documents), _Document(record, body))
        elif record.kind in ("agents", "importing", "plain"):
            self._insert(len(self._documents), _Document(record, _text(record, self._mask)))

    def follow_imports(self) -> None:
        """Puts each imported file after the one that names it. Each level takes one command."""
        tried: set[str] = set()
        for depth in range(MAX_IMPORT_DEPTH):
            importers: dict[str, _Document] = {}
            for document in self._documents:
                if document.depth == depth and document.source.kind == "importing":
                    for path in _imported_paths(document):
                        if path not in tried and len(tried) < MAX_IMPORTS:
                            tried.add(path)
                            importers[path] = document
            inside = [path for path in importers if path.startswith(f"{WORKSPACE}/")]
            self._outside += [path for path in importers if path not in inside]
            for record in fetch_files(self._sandbox, inside) if inside else []:
                if record.kind == "outside":
                    self._outside.append(record.path)
                elif record.path in importers and "\0" not in (text := _text(record, self._mask)):
                    place = self._after_imports_of(importers[record.path])
                    self._insert(place, _Document(record, text, depth + 1))

    def joined(self, elsewhere: list[str]) -> tuple[str, list[InstructionFile]]:
        """Returns the text for the model, and what became of each file."""
        given = {each.source.real_path for each in self._documents}
        rules = {path: when for path, when in self._rules.items() if path not in given}
        elsewhere = [path for path in elsewhere if join(WORKSPACE, path) not in given]
        other_names = (
            not all(each.is_agents_md for each in self._documents)
            or bool(rules)
            or any(basename(path) not in AGENTS_NAMES for path in elsewhere)
        )
        parts, files = [_OTHER_NAMES] if other_names else [], []
        rooms = self._rooms()
        for document in self._documents:
            path, content, room = document.source.path, document.text.encode(), rooms[document]
            heading = f"--- {path} ---\n" if other_names or len(self._documents) > 1 else ""
            parts.append(heading + content[:room].decode(errors="ignore").strip())
            cut = len(content) > room or len(document.source.content) == READ_BYTES
            if cut:
                parts.append(
                    f"[Cut, since these files share {MAX_AGENTS_BYTES} bytes. Read {path}.]"
                )
            files.append(InstructionFile(path=path, state="cut" if cut else "read"))
        lines = [f"{path}: {when}" for path, when in rules.items()]
        parts.append(listing("Read each of these rules when it applies, and follow it:", lines))
        parts.append(listing("These govern their own folders:", elsewhere))
        parts.append(listing("These lead outside the repository and do not apply:", self._outside))
        listed = [*list(rules)[:MAX_LISTED], *elsewhere[:MAX_LISTED]]
        files += [InstructionFile(path=path, state="listed") for path in listed]
        files += [InstructionFile(path=p, state="outside") for p in self._outside[:MAX_LISTED]]
        return "\n\n".join(filter(None, parts)), files

    def _insert(self, place: int, new: _Document) -> None:
        """Adds a file, unless it is empty or is there already, as a link, a copy or a cycle."""
        text = new.text.strip()
        repeated = any(
            old.source.real_path == new.source.real_path
            # Two folders may say the same, and the same import can mean two files.
            or (old.text.strip() == text and old.source.folder == new.source.folder != "")
            for old in self._documents
        )
        if text and not repeated:
            self._documents.insert(place, new)

    def _after_imports_of(self, importer: _Document) -> int:
        place = self._documents.index(importer) + 1
        while place < len(self._documents) and self._documents[place].depth > importer.depth:
            place += 1
        return place

    def _rooms(self) -> dict[_Document, int]:
        """Shares out the limit: to AGENTS.md first, and to the deepest imports last.

        Among the other files the small ones go first, or one README would leave nothing for them.
        """

        def rank(each: _Document) -> tuple[int, int]:
            return (-1, 0) if each.is_agents_md else (each.depth, len(each.text))

        rooms, left = {}, MAX_AGENTS_BYTES
        for each in sorted(self._documents, key=rank):
            rooms[each] = left
            left = max(0, left - len(each.text.encode()))
        return rooms


def _imported_paths(document: _Document) -> list[str]:
    folder = dirname(document.source.real_path)
    return [
        path if path.startswith("~/") else normpath(join(folder, path))
        for path in imports(document.text)
    ]


def _condition(rule: Record, fields: dict[str, str]) -> str:
    """Says when a rule applies, or returns nothing if it always does."""
    globs = fields.get("globs") or fields.get("paths") or fields.get("applyTo") or ""
    globs = "" if globs in ("[]", "null") else globs[:1024]
    if re.search("coding-agent|cloud-agent", fields.get("excludeAgent", "")):
        return "only in a code review"
    if (
        fields.get("alwaysApply", "").lower().startswith("true")
        or globs in ("**", "**/*")
        or (rule.kind == ".claude/rules" and not globs)
    ):
        return ""
    where = "" if rule.folder == WORKSPACE else f" in {rule.folder}"
    parts = [fields.get("description", "")[:1024], f"(for {globs}{where})" if globs else ""]
    return " ".join(filter(None, parts)) or "only when the user names it"


def _elsewhere(records: list[Record], folders: list[str]) -> list[str]:
    """Returns the files that govern other folders, with every AGENTS.md first."""
    names = b"".join(record.content for record in records if record.kind == "elsewhere")
    governed = {
        path: found[1]
        for path in names.decode(errors="replace").split("\0")[:-1]
        if (found := _GOVERNED_FOLDER.fullmatch(join(WORKSPACE, path))) and found[1] not in folders
    }
    agents = [path for path in governed if basename(path) in AGENTS_NAMES]
    covered = {governed[path] for path in agents}
    return agents + [path for path, folder in governed.items() if folder not in covered]


def _skills(records: list[Record], mask: Mask) -> dict[str, Skill]:
    """Returns the skills by name. Of two with one name, the deeper counts, or else the first."""
    skills: dict[str, Skill] = {}
    folders: dict[str, str] = {}
    for record in records:
        if record.kind == "skill":
            skill = _skill(record.path, _text(record, mask))
            if folders.get(skill.name) != record.folder:
                skills[skill.name], folders[skill.name] = skill, record.folder
    return skills


def _skill(path: str, text: str) -> Skill:
    fields, body = split_front_matter(text)
    first_line = body.strip().partition("\n")[0].strip("# ")
    return Skill(
        name=fields.get("name", "")[:64] or basename(dirname(path)),
        description=(fields.get("description") or first_line)[:1024],
        path=path,
        text=text.encode()[:MAX_SKILL_BYTES].decode(errors="ignore"),
        listed=fields.get("disable-model-invocation", "").lower() != "true",
    )


def _text(record: Record, mask: Mask) -> str:
    return mask(clean_text(decode(record.content)))
