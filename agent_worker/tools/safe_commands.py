"""Recognises commands that only read. Whatever it cannot be sure of counts as unsafe."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from agent_worker.rules import Rules
from agent_worker.sandbox.protocol import Command

_PLAIN = frozenset(
    [
        "cat",
        "cd",
        "cut",
        "echo",
        "grep",
        "head",
        "ls",
        "nl",
        "pwd",
        "stat",
        "tail",
        "tr",
        "true",
        "wc",
        "which",
    ]
)
_GIT = frozenset(["blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"])
# Programs that only read, unless they get an argument like this.
_UNLESS = {
    "find": r"-(exec|ok|delete|fprint|fls).*",
    "rg": r"--(pre|hostname-bin|search-zip).*|-\w*z.*",
    "git": r"--(ou|ext|op|textc).*|-\w*O.*",
}
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*"|2>/dev/null(?=\s|$)|2>&1(?=\s|$)""")
# Settings in the home folder could name a program for git or rg to start.
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_PAGER": "cat",
    "RIPGREP_CONFIG_PATH": "",
}
# These answer from the usual PATH, and start nothing that is on it.
_PRELUDE = (
    'which() { PATH=$SANDBOX_PATH type -P "$@"; }; '
    "command_not_found_handle() { "
    'echo "$1: command not found. Without approval, only programs of the system can run." >&2; '
    'path=$(which "$1") && echo "To ask for it, give its path: $path" >&2; return 127; }; '
)


def confined(command: Command, rules: Rules) -> Command:
    """Makes a command that skips approval because it only reads run the programs that it names.

    Otherwise an `ls` in node_modules/.bin, or a function in ~/.profile, would run in their place.
    """
    if rules.policy != "untrusted" or not only_reads(command.argv):
        return command
    script = command.argv[2] if command.argv[0] in ("bash", "sh") else shlex.join(command.argv)
    argv = ["bash", "--norc", "-c", _PRELUDE + script]
    return replace(command, argv=argv, env=_VARIABLES, system=True)


def only_reads(argv: Sequence[str]) -> bool:
    match argv:
        case ["bash" | "sh", "-c" | "-lc", script]:
            return _script_only_reads(script)
    return _program_only_reads(argv)


def _program_only_reads(argv: Sequence[str]) -> bool:
    match argv:
        case ["sed", "-n", lines, *files]:
            return bool(re.fullmatch(r"\d+(,(\d+|\$))?p", lines)) and "-" not in [
                f[:1] for f in files
            ]
        case ["git", action, *_] if action not in _GIT:
            return False
        case [program, *arguments] if program in _UNLESS:
            return not any(re.fullmatch(_UNLESS[program], each, re.DOTALL) for each in arguments)
    return bool(argv) and argv[0] in _PLAIN


def _script_only_reads(script: str) -> bool:
    """Accepts only safe commands joined by `|`, `;`, `&&` and `||`.

    Any expansion, redirection or grouping makes the script unsafe.
    """
    blanked = _QUOTED.sub(lambda quoted: "q" * len(quoted[0]), script)
    if not re.fullmatch(r"([\w \t./:=,@%+^~|;-]|&&)+", blanked):
        return False
    pieces = (script[m.start() : m.end()] for m in re.finditer(r"[^|;&]+", blanked))
    return all(_program_only_reads(shlex.split(piece)) for piece in pieces)
