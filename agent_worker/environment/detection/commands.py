"""Finds the plain commands in a shell script, such as a step of CI or a recipe of Make."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from posixpath import basename, join, normpath

from agent_worker.environment.detection.tree import Tree

MAX_LINE = 2000
RUNS_SCRIPT = r"((ba)?sh )?\S+\.sh"
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
_WRAPPERS = re.compile(
    r"(uv|poetry|pipenv|pdm) run( --(frozen|locked|no-sync))*|python[\d.]*( -[bBIu]+)* -m"
    r"|coverage run( -p| -a| --[\w-]+(=\S+)?| --source \S+)*( -m)?|uv(?= pip )|bundle exec|time|env"
)


@dataclass(frozen=True)
class Command:
    folder: str
    words: tuple[str, ...]
    """The program and its arguments, without a wrapper such as `poetry run` or `python -m`."""
    variables: dict[str, str] = field(default_factory=dict)

    def starts(self, pattern: str) -> bool:
        return bool(re.match(rf"(?:{pattern})( |$)", " ".join(self.words)))

    def option(self, *names: str) -> list[str]:
        """Lists the values given to an option, as `--name value` or `--name=value`."""
        pairs = [
            *zip(self.words, self.words[1:], strict=False),
            *(word.partition("=")[::2] for word in self.words),
        ]
        return [value for name, value in pairs if name in names and value]

    def shell(self, *words: str) -> str:
        """Writes these words as a command line that has this command's variables."""
        prefix = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        return " ".join([*prefix, shlex.join(words)])


def within(folder: str, path: str) -> str:
    """Resolves a path against a folder of the repository, whose root is ""."""
    resolved = normpath(join(folder, path))
    return "" if resolved == "." else resolved


def read_commands(script: str, folder: str) -> Iterator[Command]:
    """Yields the commands whose meaning is plain: none with an expansion, a pipe or a condition."""
    depth = 0
    for line in script.replace("\\\n", " ").split("\n"):
        for words in _split(line):
            depth += words[0] in ("if", "for", "while", "case")
            depth -= words[0] in ("fi", "done", "esac")
            # No plain command of a script depends on its arguments.
            call = _unwrapped(words, folder)
            if call and call.starts(RUNS_SCRIPT) and not {"|", "||", "&"} & set(words):
                words = words[: len(words) - len(call.words) + 1 + call.starts("(ba)?sh")]
            plain = not any(re.search(r"[$`*{}]|^[|&<>()]+$", word) for word in words)
            if words[0] in ("cd", "pushd"):
                if not plain or len(words) != 2:
                    return
                folder = within(folder, words[1])
            elif plain and depth <= 0 and (command := _unwrapped(words, folder)):
                yield command


def _split(line: str) -> list[list[str]]:
    line = line.replace("\t", " ").strip()
    if len(line) > MAX_LINE or not line.isprintable():
        return []
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word in ("&&", ";"):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return []
    return [words for words in commands if words]


def _unwrapped(words: list[str], folder: str) -> Command | None:
    variables = {}
    while words:
        if _ASSIGNMENT.match(words[0]):
            name, _, variables[name] = words[0].partition("=")
            words = words[1:]
        elif "/bin/" in words[0]:
            words = [basename(words[0]), *words[1:]]
        elif found := re.match(rf"(?:{_WRAPPERS.pattern}) ", " ".join(words)):
            words = words[found[0].count(" ") :]
        else:
            return Command(folder, tuple(words), variables)
    return None


def makefile(tree: Tree, folder: str) -> str:
    names = ("GNUmakefile", "Makefile", "makefile")
    return next((path for name in names if (path := join(folder, name)) in tree), "")


def recipe(tree: Tree, folder: str, target: str) -> list[Command] | None:
    """Returns the plain commands of a target of Make, or None if there is no such target."""
    rules = tree.parse(path, "Make", _rules) if (path := makefile(tree, folder)) else None
    if not rules or target not in rules:
        return None
    lines = [
        line.lstrip("\t@-") for line in rules[target][:MAX_LINE].replace("\\\n", " ").split("\n")
    ]
    return [command for line in lines for command in read_commands(line, folder)]


def _rules(content: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^([\w-]+) *:(?!=).*\n?((?:\t.*\n?)*)", content))


def followed(tree: Tree, command: Command, depth: int = 2) -> Iterator[Command]:
    """Yields the command, and then those of the shell script or Make's targets that it runs."""
    yield command
    inner: list[Command] = []
    if command.starts("make"):
        inner = [x for name in command.words[1:3] for x in recipe(tree, command.folder, name) or []]
    elif command.starts(RUNS_SCRIPT):
        path = within(command.folder, command.words[command.starts("(ba)?sh")])
        lines = tree.parse(path, "shell", lambda content: list(read_commands(content, "")))
        inner = [replace(x, folder=within(command.folder, x.folder)) for x in lines or []]
    for each in inner:
        each = replace(each, variables=command.variables | each.variables)
        deeper = depth > 1 and each.starts(RUNS_SCRIPT)
        yield from followed(tree, each, depth - 1) if deeper else [each]
