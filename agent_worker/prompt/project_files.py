"""Fetches a repository's instruction files and skills, from inside the sandbox."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_worker.prompt.programs import FIND_PROGRAMS
from agent_worker.sandbox.protocol import WORKSPACE, Command, Sandbox

MAX_AGENTS_BYTES = 32_768
# UTF-16 takes twice the room, and a secret that spans the limit must be whole to be masked.
READ_BYTES = 2 * MAX_AGENTS_BYTES + 8192
MAX_RULES = 200

AGENTS_NAMES = ("AGENTS.override.md", "AGENTS.md")
IMPORTING_NAMES = (".claude/CLAUDE.md", "CLAUDE.md", "GEMINI.md")
PLAIN_NAMES = (".github/copilot-instructions.md", ".cursorrules")
RULE_FOLDERS = (".claude/rules", ".github/instructions", ".cursor/rules")
SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".github/skills")
TELLING_NAMES = frozenset(
    ["AGENTS", ".agents", "CLAUDE", "GEMINI", *PLAIN_NAMES, *RULE_FOLDERS, *SKILL_FOLDERS]
)
"""A tool call that has one of these words may have changed such a file."""

_ELSEWHERE = [
    *(f"*/{name}" for name in (*AGENTS_NAMES, *IMPORTING_NAMES, *PLAIN_NAMES)),
    *(f"*/{folder}/*.md*" for folder in RULE_FOLDERS),
]

# Looking for a file takes only the shell's built-ins, so one that is absent costs no process.
_GIVE = f"""
exec 2>/dev/null
cd -P {WORKSPACE} && root=$PWD
record() {{ printf '\\0treadle\\0%s\\0%s\\0%s\\0%s\\0' "$1" "$folder" "$2" "$3"; }}
give() {{
    [ -f "$2" ] || return
    if [ -L "$2" ]; then real=$(realpath "$2"); else cd -P "${{2%/*}}"; real=$PWD/${{2##*/}}; fi
    case $real in
        "$root"/*) record "$1" "$2" "{WORKSPACE}${{real#"$root"}}"; head -c {READ_BYTES} "$2" ;;
        *) record outside "$2"; return 1 ;;
    esac
}}
"""

# Takes the folders from the root down.
_FIND = f"""{_GIVE}
agents() {{
    for name in {" ".join(AGENTS_NAMES)}; do
        file=$folder/$name kind=agents
        for other in {" ".join(IMPORTING_NAMES)}; do
            [ "$file" -ef "$folder/$other" ] && kind=importing
        done
        [ -f "$file" ] && grep -q '[^[:space:]]' "$file" && give $kind "$file" && return
    done
    return 1
}}
rules=0
for folder; do
    agents && continue
    for name in {" ".join(IMPORTING_NAMES)}; do give importing "$folder/$name"; done
    for name in {" ".join(PLAIN_NAMES)}; do give plain "$folder/$name"; done
    for name in {" ".join(RULE_FOLDERS)}; do
        top=$folder/$name
        for file in "$top"/*.md* "$top"/*/*.md* "$top"/*/*/*.md*; do
            case $file in *.md | *.mdc)
                [ $rules -lt {MAX_RULES} ] && give $name "$file" && rules=$((rules + 1))
            esac
        done
    done
done
[ -d "$folder" ] || record missing
for folder; do
    for name in {" ".join(SKILL_FOLDERS)}; do
        for file in "$folder/$name"/*/SKILL.md; do give skill "$file"; done
    done
done
record elsewhere
git -C "$root" ls-files -z -- {" ".join(f"'{pattern}'" for pattern in _ELSEWHERE)}
record programs
{FIND_PROGRAMS}
"""

_FETCH = f'{_GIVE}for file; do give importing "$file"; done'


class Record(NamedTuple):
    """One thing that a script found. The kind of a rule is its entry in RULE_FOLDERS."""

    kind: str
    folder: str
    path: str
    real_path: str
    content: bytes


def find_files(sandbox: Sandbox, folders: Sequence[str]) -> list[Record]:
    """Returns the files of these folders, and the names of those elsewhere and of programs.

    It is all one command, since every task waits for it.
    """
    return _run(sandbox, _FIND, folders)


def fetch_files(sandbox: Sandbox, paths: Sequence[str]) -> list[Record]:
    """Returns those of the files that exist."""
    return _run(sandbox, _FETCH, paths)


def _run(sandbox: Sandbox, script: str, arguments: Sequence[str]) -> list[Record]:
    argv = ["sh", "-c", script, "read", *arguments]
    command = Command(argv, 30, keep=8 * 1024**2, system=True)
    records = []
    for record in sandbox.run(command).head.split(b"\0treadle\0")[1:]:
        *names, content = [*record.split(b"\0", 4), b"", b"", b"", b""][:5]
        kind, folder, path, real_path = (name.decode(errors="replace") for name in names)
        records.append(Record(kind, folder, path, real_path, content))
    return records
