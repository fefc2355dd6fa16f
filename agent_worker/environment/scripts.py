"""Prepares an environment's scripts for Bash, and finds the PATH that a setup leaves."""

import shlex
from collections.abc import Sequence
from posixpath import join, normpath

from agent_worker.lib.stop import Stop
from agent_worker.prompt.programs import RECORD_VERSIONS
from agent_worker.sandbox.guest_sandbox import guest_source
from agent_worker.sandbox.protocol import GUEST_BIN, WORKSPACE, Command, Sandbox

PROFILE_SECONDS = 60
_PATH_FILE = "/tmp/.treadle-path"
# Prints the usual PATH, the script's, and that after the files which installers append to. The
# shell is interactive because a .bashrc often returns at once in any other.
_READ_PATHS = f"""
usual=$PATH left=$(cat {_PATH_FILE})
printf '%s\\0%s\\0' "$usual" "$left"
PATH=$left HISTFILE= "$BASH" --norc -ic '
for file in ~/.profile ~/.bash_profile ~/.bashrc; do [ -f "$file" ] && . "$file"; done 3>&-
printf %s "$PATH" >&3' 3>&1 >/dev/null 2>&1
"""


def guarded(script: str, path_file: str = "") -> str:
    """Returns the script, made to fail where a failed command gives an interpreter its program."""
    prelude = f"_treadle_path_file={path_file}\n{guest_source('script_prelude', 'bash')}"
    # On the script's first line, so that Bash's messages give the right line numbers.
    one_line = shlex.quote(prelude).replace("\n", "'$'\\n''")
    return f"eval {one_line}; {script}"


def recording_path(script: str) -> str:
    """Returns the guarded script, made to leave its PATH for `recorded_path`."""
    # Installers such as nvm's only add to a .bashrc that exists.
    return f": >>~/.bashrc; {guarded(script, _PATH_FILE)}"


def recorded_path(sandbox: Sandbox, secrets: Sequence[str], stop: Stop) -> str:
    """Returns the PATH for sandboxes on this setup, or "" if it is the usual one.

    Treadle's own programs stay first, no usual folder is lost, and a folder whose name holds a
    secret is left out. The versions of the programs on it are noted in the home folder.
    """
    command = Command(["bash", "-c", _READ_PATHS], PROFILE_SECONDS, keep=64 * 1024)
    printed = sandbox.run(command, stop).head.decode(errors="replace")
    stop.check()
    usual, left, after_profiles = [*printed.split("\0"), "", ""][:3]
    changed = after_profiles or left
    for secret in secrets:  # Before the split, since a secret can hold a colon.
        changed = changed.replace(secret, "\0")
    found = [each for each in changed.split(":") if each and "\0" not in each]
    folders = [GUEST_BIN, *(normpath(join(WORKSPACE, each)) for each in found), *usual.split(":")]
    path = ":".join(dict.fromkeys(folders))
    sandbox.run(Command(["bash", "-c", RECORD_VERSIONS], PROFILE_SECONDS, env={"PATH": path}), stop)
    stop.check()
    return "" if path == usual or not usual else path
