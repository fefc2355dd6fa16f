"""Takes from the jobs what no manifest says: their variables, and the steps of a written setup."""

import re
import shlex

from agent_worker.environment.detection.ci import Container, Job, Step, runs_tests
from agent_worker.environment.detection.commands import read_commands
from agent_worker.environment.detection.project import in_folder
from agent_worker.environment.detection.services import on_loopback
from agent_worker.environment.detection.tree import Tree

MAX_VARIABLES = 50
MAX_VALUE = 1000
MAX_STEPS = 20
# These belong to the sandbox, to the installers or to CI itself, or make a program load code.
_NOT_TAKEN = re.compile(
    r"(?i)(PATH|HOME|USER|SHELL\w*|ENV|IFS|PS4|PROMPT_COMMAND|TERM|TMPDIR|CI|PAGER|EDITOR|CC|CXX"
    r"|(BASH|LD_|GCONV_|GIT|GH_|TREADLE_|PIP_|UV_|POETRY_|NPM_|YARN_|TOX|CARGO_|RUSTC|RIPGREP_"
    r"|BUNDLE_|DOCKER_|CODECOV|COVERALLS|SSL_|XDG_|PYTHON(?!WARNINGS)|PERL|RUBY(OPT|LIB))\w*"
    r"|\w*(PROXY|_HOME|_OPTIONS|_COLORS?|_CA_\w+)|GO(PATH|CACHE|MODCACHE|FLAGS)|VIRTUAL_ENV)"
)
_FORBIDDEN = re.compile(r"(?<!-)\b(sudo|apt(-get)?|docker|publish|deploy|upload|push|release)\b")
# The projects' own setup has done these, into the places that the checks use.
_COVERED = (
    r"pip3? install|uv (sync|venv|python)|(poetry|pipenv|pdm|bundle) (install|sync|config)|venv"
    r"|(source|\.) \S+/activate|npm (ci|i|install)(?! [^-]| -g| --global)|(pnpm|yarn|bun) install"
    r"|yarn$|corepack|go mod download|cargo fetch"
)


def job_variables(tree: Tree, jobs: list[Job], containers: list[Container]) -> dict[str, str]:
    """Returns the variables that the jobs give their tests. The first job to set one wins."""
    found: dict[str, str] = {}
    for job in jobs:
        given = dict(job.variables)
        for step in job.steps:
            if step.variables and any(map(runs_tests, read_commands(step.script, step.folder))):
                given |= step.variables
        for name, value in given.items():
            if _NOT_TAKEN.fullmatch(name) or len(found) >= MAX_VARIABLES:
                continue
            if "secrets." in value and "${{" in value:
                tree.missing.append(f"{job.path} sets {name} from a secret, which is not provided.")
            elif "$" not in value and value.isprintable() and len(name + value) <= MAX_VALUE:
                is_address = "://" in value or re.search("HOST|ADDR|SERVER", name)
                found.setdefault(name, on_loopback(value, containers) if is_address else value)
    return found


def note_system_packages(tree: Tree, jobs: list[Job]) -> None:
    for job in jobs:
        installs = [x for x in job.commands if x.starts(r"(sudo )?apt(-get)?( -\S+)* install")]
        words = [
            word for each in installs for word in each.words[each.words.index("install") + 1 :]
        ]
        if names := ", ".join(word for word in words if not word.startswith("-")):
            tree.missing.append(
                f"{job.path} installs system packages, and Treadle does not: {names}."
            )


def setup_steps(tree: Tree, job: Job) -> list[str]:
    """Returns the steps of a written setup that do more than install dependencies."""
    lines = []
    for step in job.steps[:MAX_STEPS]:
        # An empty command takes such a line's place, since a block cannot be empty.
        script = "\n".join(":" if _is_covered(line) else line for line in _lines(step))
        if not (script := script.strip()).strip(":\n"):
            continue
        if _FORBIDDEN.search(script) or re.search(
            r"\$\{(\{|local|container)", script + step.folder
        ):
            first = step.script.strip().partition("\n")[0]
            tree.missing.append(f"This step of {job.path} cannot run in a sandbox: {first}")
        else:
            given = [shlex.quote(f"{k}={v}") for k, v in step.variables.items() if "$" not in v]
            exports = [f"export {' '.join(given)}"] if given else []
            lines.append(optional(step.folder, [*exports, script], f"A step of {job.path}"))
    return lines


def _lines(step: Step) -> list[str]:
    return step.script.replace("\\\n", " ").split("\n")


def _is_covered(line: str) -> bool:
    commands = list(read_commands(line, ""))
    whole = len(commands) == 1 + line.count("&&") + line.count(";")
    return whole and all(each.starts(_COVERED) for each in commands)


def optional(folder: str, lines: list[str], what: str, *, then: str = "", undo: str = "") -> str:
    """Writes commands whose failure is reported and does not stop the setup."""
    # In a shell of their own, since `( ... ) || ...` would turn off `set -e` inside.
    script = shlex.quote("\n".join(lines))
    failed = shlex.quote(f"{what} failed. The setup goes on without it.")
    command = f"({in_folder(folder, f'bash -ec {script}')})" if folder else f"bash -ec {script}"
    otherwise = f"{{ {undo}; echo {failed}; }}" if undo else f"echo {failed}"
    return f"{command}{f' && {then}' if then else ''} ||\n  {otherwise}"
