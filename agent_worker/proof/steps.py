"""Reads the steps of a check's command, to find those that failing tests would leave out."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from itertools import dropwhile, groupby, islice
from posixpath import join, normpath

Step = list[str]
Read = Callable[[str], str]
"""Returns the text of a file in the repository, or "" if there is none."""

_MAY_RUN_TESTS = re.compile(
    r"(?i)test|spec|\b(jest|mocha|ava|tap|tox|nox|mvnw?|gradlew?|make|just|rake|ci)\b|\.sh\b"
)
_RUNNER = re.compile(
    r"(?<![\w.-])(py\.?test|unittest|jest|vitest|tape?|node .*--test|(go|cargo|manage\.py) test)"
    r"(?![\w.-])"
)
_ONLY_PREPARES = ("cd", "export", "source", ".", "set", "unset", "mkdir", "rm", "cp", "test", "[")
_ONLY_TIDIES = ("cd", "rm", "echo", "exit", "fi", "done", "}", "true")
_MAX_DEPTH = 3
_MAX_SCRIPT_CHARACTERS = 20_000
_MAX_STEPS = 200


def may_run_tests(command: str) -> bool:
    return any(map(_may_run_tests, _steps(command)))


def ends_with_its_tests(command: str, read: Read) -> bool:
    """Says whether no step is seen to follow the tests, in the command or the scripts it starts."""
    *earlier, last = _steps(command) or [[]]
    working = [step for step in earlier if step[0] not in _ONLY_PREPARES]
    if working and (not _may_run_tests(last) or any(map(_may_run_tests, working))):
        return False
    steps = islice(_expanded(command, read, "", 0), _MAX_STEPS)
    _, *later = list(dropwhile(lambda step: not _is_runner(step), steps)) or [[]]
    return all(map(_only_tidies, later))


def _only_tidies(step: Step) -> bool:
    return step[0] in _ONLY_TIDIES or (len(step) == 1 and "=" in step[0])


def _may_run_tests(step: Step) -> bool:
    return bool(step and step[0] not in _ONLY_PREPARES and _MAY_RUN_TESTS.search(" ".join(step)))


def _is_runner(step: Step) -> bool:
    is_other = step[0] in (*_ONLY_PREPARES, "echo") or "install" in step
    return not is_other and bool(_RUNNER.search(" ".join(step)[:500]))


def _steps(script: str) -> list[Step]:
    """Splits a shell script into the words of each of its simple commands."""
    steps: list[Step] = []
    for line in re.sub(r"\d?>&\d|&>|\\\n", " ", script).split("\n"):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:  # Quoting that only bash understands.
            words = re.findall(r"[;&|]+|[^\s;&|]+", line)
        steps += [list(step) for is_gap, step in groupby(words, _is_operator) if not is_gap]
    return steps


def _is_operator(word: str) -> bool:
    return not word.strip(";&|()")


def _expanded(script: str, read: Read, folder: str, depth: int) -> Iterator[Step]:
    for step in _steps(script[:_MAX_SCRIPT_CHARACTERS]):
        if step[0] == "cd" and step[1:]:
            folder = join(folder, step[1])
        if depth < _MAX_DEPTH and (inner := _script_of(step, read, folder)):
            yield ["true"]  # So that even scripts with no steps count towards the limit.
            yield from _expanded(inner, read, folder, depth + 1)
        else:
            yield step


def _script_of(step: Step, read: Read, folder: str) -> str:
    """Returns the npm script, make recipe or shell script that a step starts, or ""."""
    words = list(dropwhile(lambda word: "=" in word, step)) or [""]
    program, *names = (word for word in words if not word.startswith("-") or word is words[0])

    def text(name: str) -> str:
        return read(normpath(join(folder, name)))

    if program in ("npm", "yarn", "pnpm"):
        return _npm_script(text("package.json"), next((n for n in names if n != "run"), ""))
    if program == "make":
        return "\n".join(_recipe(text("Makefile"), target) for target in names)
    if program in ("sh", "bash") and names:
        return text(names[0])
    script = text(program) if "/" in program else ""
    return script if re.match(r"#!.*\b(ba)?sh\b", script) else ""


def _npm_script(manifest: str, name: str) -> str:
    try:
        scripts = json.loads(manifest)["scripts"]
        return f"{scripts[name]}\n{scripts.get(f'post{name}', '')}"
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _recipe(makefile: str, target: str) -> str:
    rule = re.search(rf"(?m)^{re.escape(target)} *:(?!=)([^#\n]*).*((?:\n\t.*)*)", makefile)
    if rule is None:
        return ""
    needed = "".join(f"make {each}\n" for each in rule[1].split())
    return needed + re.sub(r"\n\t[@-]*", "\n", rule[2]).replace("$(MAKE)", "make")
