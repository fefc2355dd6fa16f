"""A repository's files, parsed on demand, with a record of what was used and what was wrong."""

import configparser
import json
import tomllib
from collections import defaultdict
from collections.abc import Callable
from posixpath import join, normpath
from typing import Any
from xml.etree import ElementTree

import json5
import yaml

from agent_worker.environment.detection.files import Files, side_folder
from agent_worker.environment.detection.values import table
from agent_worker.lib.text import clean_text

MAX_DEPTH = 6
"""How many folders deep a project can be."""
# Past these, the parsers can take minutes or gigabytes.
MAX_JSONC_CHARACTERS = 32 * 1024
MAX_INI_CHARACTERS = 64 * 1024
MAX_INI_LINE = 2000
MAX_DOTS_IN_TOML_LINE = 300
MAX_EXPANDED_YAML = 1024**2
NODE_SIZE = 10
"""What a node of YAML counts for, beside its characters."""
_PARSE_ERRORS = (
    ValueError,
    SyntaxError,
    LookupError,
    AttributeError,
    RecursionError,
    MemoryError,
    yaml.YAMLError,
    configparser.Error,
)


class Tree:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._parsed: dict[str, Any] = {}
        self._below: dict[str, list[str]] = defaultdict(list)
        self._named: dict[str, list[str]] = defaultdict(list)
        for path in sorted(files, key=lambda path: (path.count("/"), path)):
            if path.isprintable():
                parts = path.split("/")
                if len(parts) <= MAX_DEPTH + 1:
                    self._named[parts[-1]].append(path)
                for depth in range(min(len(parts), MAX_DEPTH + 1)):
                    self._below["/".join(parts[:depth])].append("/".join(parts[depth:]))
        self.sources: set[str] = set()
        self.missing: list[str] = []

    def __contains__(self, path: str) -> bool:
        return path in self._files

    def below(self, folder: str) -> list[str]:
        """Lists the files in a folder and its subfolders, relative to it, the nearest first."""
        return self._below.get(folder, [])

    def named(self, *names: str) -> list[str]:
        """Lists the project's own files that have one of these names, the nearest first."""
        paths = [path for name in names for path in self._named.get(name, [])]
        return sorted((p for p in paths if not side_folder(p)), key=lambda p: (p.count("/"), p))

    def uses(self, folder: str, *names: str) -> str:
        """Returns the first of these files that the folder has, and notes it as a source."""
        for name in names:
            if (path := normpath(join(folder, name))) in self._files:
                self.sources.add(path)
                return name
        return ""

    def text(self, path: str) -> str:
        if not self.uses("", path):
            return ""
        if (content := self._files[normpath(path)]) is None:
            self.missing.append(f"{path} is too large to read.")
        return clean_text(content or "").replace("\0", "")

    def toml(self, path: str) -> dict[str, Any]:
        return self._table(path, "TOML", _toml)

    def json(self, path: str) -> dict[str, Any]:
        return self._table(path, "JSON", json.loads)

    def jsonc(self, path: str) -> dict[str, Any]:
        return self._table(path, "JSON", _jsonc)

    def yaml(self, path: str) -> dict[str, Any]:
        return self._table(path, "YAML", _yaml)

    def ini(self, path: str) -> dict[str, Any]:
        return self._table(path, "INI", _ini)

    def xml(self, path: str) -> ElementTree.Element | None:
        root: ElementTree.Element | None = self.parse(path, "XML", ElementTree.fromstring)
        return root

    def parse(self, path: str, language: str, parser: Callable[[str], Any]) -> Any:
        """Returns what the parser makes of a file, or None if that is absent, empty or broken."""
        if path not in self._parsed:
            self._parsed[path] = None
            try:
                if (content := self.text(path)).strip():
                    self._parsed[path] = parser(content)
            except _TooLarge:
                self.missing.append(f"{path} is too large to read.")
            except _PARSE_ERRORS:
                self.missing.append(f"{path} is not valid {language}, so it was not used.")
        return self._parsed[path]

    def _table(self, path: str, language: str, parser: Callable[[str], Any]) -> dict[str, Any]:
        found = self.parse(path, language, parser)
        if found is not None and not isinstance(found, dict):
            self.missing.append(f"{path} does not hold named settings, so it was not used.")
        return table(found)


class _TooLarge(Exception):
    pass


def _jsonc(content: str) -> object:
    if len(content) > MAX_JSONC_CHARACTERS:
        raise _TooLarge
    return json5.loads(content)


def _toml(content: str) -> object:
    if any(line.count(".") > MAX_DOTS_IN_TOML_LINE for line in content.split("\n")):
        raise _TooLarge
    return tomllib.loads(content)


def _ini(content: str) -> object:
    if len(content) > MAX_INI_CHARACTERS or max(map(len, content.split("\n"))) > MAX_INI_LINE:
        raise _TooLarge
    # With no default section, whose values would be copied into each of the others.
    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="\0")
    parser.read_string(content)
    return {name: dict(parser[name]) for name in parser.sections()}


class _Loader(yaml.SafeLoader):
    """Keeps scalars as they were written, so that Python 3.10 does not become 3.1."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}


# Such as GitLab's !reference.
_Loader.add_multi_constructor("!", lambda *_: None)


def _yaml(content: str) -> object:
    loader = _Loader(content)
    if (root := loader.get_single_node()) is None:
        return None
    # Aliases let a few lines stand for any amount, so the expanded size is counted first.
    size, waiting = 0, [root]
    while waiting:
        node = waiting.pop()
        size += NODE_SIZE + len(node.value)
        if size > MAX_EXPANDED_YAML:
            raise _TooLarge
        if isinstance(node, yaml.MappingNode):
            waiting += [each for pair in node.value for each in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
    return loader.construct_document(root)
