"""Tells the model which of the common runtimes and tools its sandbox has."""

import re
from collections.abc import Mapping

from agent_worker.sandbox.protocol import HOME

# A model reaches for these without looking, so it is also told when they are missing.
_EXPECTED = "python python3 pip pytest node npm rg jq curl make gcc"
_OTHERS = """
uv poetry hatch tox ruff mypy pnpm yarn bun deno go cargo java mvn gradle ruby bundle php composer
dotnet swift elixir Rscript g++ clang cmake gdb chromium sqlite3 psql mysql redis-server wget
"""
NAMES = (*_EXPECTED.split(), *_OTHERS.split())

_RUNTIMES = "python python3 node go cargo java ruby php dotnet bun deno"
_TOOLS = "pip pytest uv poetry npm pnpm yarn mvn bundle composer"
_VERSIONS = f"{HOME}/.treadle-versions"

# Starting each program would hold up every task, so a setup does it once, and its cache keeps the
# answers. Each is two lines: a path and a version. The system's tools are slow to ask, and not
# what a project depends on.
RECORD_VERSIONS = f"""
ask() {{
    case $1 in */go) option=version ;; */java) option=-fullversion ;; *) option=--version ;; esac
    said=$(unset JAVA_TOOL_OPTIONS; timeout 10 "$1" $option 2>&1) &&
        [[ $(grep -viE 'warn|download' <<<"$said") =~ [0-9]+(\\.[0-9]+)+ ]] &&
        printf '%s\\n' "$1" "$BASH_REMATCH"
}}
for name in {_RUNTIMES} {_TOOLS}; do
    path=$(command -v $name) || continue
    [[ " {_TOOLS} " == *" $name "* && $path == /usr/* ]] || ask "$path"
done >{_VERSIONS}
"""

# Prints the versions of programs that have not been replaced since, an empty line, and the path of
# each program. With no setup, it asks the system's two runtimes that answer at once, and keeps
# their answers for as long as the sandbox runs.
FIND_PROGRAMS = f"""
versions={_VERSIONS}
[ -f $versions ] || versions=/tmp/.treadle-versions
[ -f $versions ] || (
    set -C
    for name in python3 node; do
        path=$(command -v $name) && version=$("$path" --version) &&
            printf '%s\\n' "$path" "${{version##*[ v]}}"
    done >$versions
)
[ -f $versions ] && while read -r path && read -r version; do
    [ "$path" -nt $versions ] || echo "$path $version"
done <$versions
echo
PATH=$SANDBOX_PATH
for name in {" ".join(NAMES)}; do command -v $name; done
"""


def read_programs(printed: str) -> dict[str, str]:
    """Returns the programs that FIND_PROGRAMS found, each with its version if that is known."""
    known, _, found = f"\n{printed}".partition("\n\n")
    versions = dict(re.findall(r"(?m)^(.+) ([0-9.]{3,20})$", known))
    paths = {path.rpartition("/")[2]: path for path in found.splitlines()}
    return {name: versions.get(paths[name], "") for name in NAMES if name in paths}


def describe_programs(found: Mapping[str, str]) -> str:
    present = [f"{name} {found[name]}".strip() for name in NAMES if name in found]
    missing = [name for name in _EXPECTED.split() if name not in found]
    sentences = [f"On the PATH, among others: {', '.join(present)}."] if present else []
    if missing:
        sentences.append(f"Not on the PATH: {', '.join(missing)}.")
    return " ".join(sentences)
