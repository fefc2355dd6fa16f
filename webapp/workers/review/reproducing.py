"""Runs a finding's reproduction, each time in a fresh sandbox that the model has never touched."""

from agent_worker.review.diff import has_path
from agent_worker.review.findings import Measurement, Reproduction
from agent_worker.sandbox.protocol import WORKSPACE, Command, Sandbox
from webapp.workers.review.change import ReviewedChange
from webapp.workers.workspace.scripts import finding_of, run_script, tail_of

SECONDS = 300
OUTPUT_CHARACTERS = 2000
_WRITE = 'mkdir -p -- "${1%/*}" && set -C && cat >"$1"'


def reproduce(
    change: ReviewedChange, path: str, command: str, files: dict[str, str]
) -> Reproduction:
    """Measures a reproduction for a finding in the file at `path`."""
    head = measure(change, command, files)
    base = measure(change, command, files, on_base=True) if head.result == "failed" else None
    was_renamed = any(each.path == path and each.change == "renamed" for each in change.files)
    is_new = was_renamed or not has_path(change.git, change.round.base, path)
    return Reproduction(command=command, files=files, head=head, base=base, is_new_file=is_new)


def measure(
    change: ReviewedChange, command: str, files: dict[str, str], *, on_base: bool = False
) -> Measurement:
    commit, runner = change.round.base if on_base else change.round.head, change.runner()
    if on_base:
        opened = runner.sandbox(None)
    else:
        opened = runner.sandbox_at(change.git, commit, change.head_files)
    with opened as sandbox:
        reason = "the environment's scripts fail" if runner.due_script_failed else ""
        if reason := reason or _write(sandbox, files):
            return Measurement(commit=commit, result="not_started", reason=reason)
        title = f"{command}  # on {'the base' if on_base else 'the change'}"
        ran = run_script(change.context, sandbox, title, command, SECONDS, tool="reproduction")
    output = tail_of(ran.output)[-OUTPUT_CHARACTERS:]
    made = Measurement(commit=commit, result="failed", exit_code=ran.exit_code, output=output)
    if ran.outcome == "timed_out":
        made.result = "timed_out"
    elif (found := finding_of(ran)).verdict == "not_started":
        made.result, made.reason = "not_started", found.reason
    elif ran.outcome == "ok":
        made.result = "passed"
    elif ran.exit_code == 2 and "No such file or directory" in output:
        made.result, made.reason = "not_started", "a file is missing"
    return made


def _write(sandbox: Sandbox, files: dict[str, str]) -> str:
    """Adds the scratch files, over none that exists. Returns what went wrong, if anything."""
    for path, text in files.items():
        argv = ["sh", "-c", _WRITE, "write", f"{WORKSPACE}/{path}"]
        if not sandbox.run(Command(argv, 10, stdin=text.encode(), system=True)).ok:
            return "the place of a scratch file is taken"
    return ""
