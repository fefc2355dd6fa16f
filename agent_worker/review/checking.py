"""Checks a reported finding against the commits, and follows a finding to a later commit."""

import re
from collections.abc import Sequence
from posixpath import basename, normpath

from agent_worker.lib.text import clean_text
from agent_worker.review.diff import Versions, has_path, lines_of
from agent_worker.review.findings import Finding
from agent_worker.review.tools import Refused, ReportFinding
from agent_worker.sandbox.protocol import WORKSPACE, Command
from agent_worker.tools import ToolContext
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.diff import FileDiff
from agent_worker.workspace.parts import name_some

MAX_LINES = 100
MAX_QUOTE_CHARACTERS = 20_000
MAX_SCRATCH_BYTES = 32 * 1024


def checked_finding(
    call: ReportFinding,
    git: Commits,
    versions: Versions,
    changed: Sequence[FileDiff],
    context: ToolContext,
) -> Finding:
    """Returns the finding, masked and not yet numbered. Raises Refused if it points nowhere."""

    def masked(text: str) -> str:
        return context.masker.mask(clean_text(text))

    path = _inside(call.path)
    lines = lines_of(git, versions.head, path)
    is_deleted = any(each.path == path and each.change == "deleted" for each in changed)
    if is_deleted:
        lines = lines_of(git, versions.base, path)
    if lines is None:
        paths = [each.path for each in changed]
        alike = [each for each in paths if basename(each) == basename(path)]
        raise Refused(
            f"Not reported: the change's commit has no file {path!r}. Point at the code that is "
            f"wrong, not at a scratch file. The change touches: {name_some(alike or paths)}."
        )
    start, end = call.start_line, call.end_line or call.start_line
    if not 1 <= start <= end <= len(lines):
        raise Refused(
            f"Not reported: {path} has lines 1 to {len(lines)}, and you gave {start} to {end}. "
            "Use the numbers of the committed file, as the diff shows them."
        )
    if end - start >= MAX_LINES:
        raise Refused(f"Not reported: name the few lines that matter, at most {MAX_LINES}.")
    quote = "" if is_deleted else "\n".join(lines[start - 1 : end])
    suggestion = masked(call.suggestion or "").removesuffix("\n")
    if placeholder := context.masker.placeholder_in(suggestion):
        raise Refused(f"Not reported: the suggestion holds {placeholder}, which is a secret.")
    # Many models fill every optional argument with an empty string.
    has_suggestion = suggestion.strip() and suggestion != quote and not is_deleted
    return Finding(
        number=0,
        path=masked(path),
        start_line=start,
        end_line=end,
        commit=versions.head,
        quote=context.masker.mask(quote)[:MAX_QUOTE_CHARACTERS],
        severity=call.severity,
        title=" ".join(masked(call.title_).split()),
        why=masked(call.why),
        suggestion=suggestion if has_suggestion else None,
    )


def scratch_files(
    paths: Sequence[str], git: Commits, versions: Versions, context: ToolContext
) -> dict[str, str]:
    """Reads a reproduction's files. None may replace the code that it is meant to measure."""
    files = {}
    for path in map(_inside, paths):
        if any(has_path(git, commit, path) for commit in versions):
            raise Refused(
                f"Not reported: {path} is one of the repository's own files, and your edits to "
                "those are never used. Put the test in a new file, and list only new files."
            )
        argv = ["head", "-c", str(MAX_SCRATCH_BYTES + 1), "--", f"{WORKSPACE}/{path}"]
        read = context.sandbox.run(Command(argv, 10, system=True), context.stop)
        if not read.ok:
            raise Refused(
                f"Not reported: there is no file {path} in the workspace. Write it first."
            )
        if len(read.head) > MAX_SCRATCH_BYTES or b"\0" in read.head:
            raise Refused(
                f"Not reported: {path} must be text of at most {MAX_SCRATCH_BYTES} bytes."
            )
        files[context.masker.mask(path)] = context.masker.mask(read.head.decode(errors="replace"))
    return files


def has_same_title(one: Finding, other: Finding) -> bool:
    titles = [re.sub(r"[\W_]+", " ", each.title).casefold().strip() for each in (one, other)]
    return one.path == other.path and titles[0] == titles[1]


def overlaps(one: Finding, other: Finding) -> bool:
    shares_a_line = one.start_line <= other.end_line and other.start_line <= one.end_line
    return one.path == other.path and shares_a_line


def follow(finding: Finding, git: Commits, head: str, changed: Sequence[FileDiff]) -> None:
    """Moves a finding to the nearest place in `head` that has its lines, if any has."""
    renamed = (each.path for each in changed if each.old_path == finding.path)
    path = next(renamed, finding.path)
    lines, wanted = lines_of(git, head, path), finding.quote.split("\n")
    if lines is None or not finding.quote:
        return
    finding.path = path
    starts = [at + 1 for at in range(len(lines)) if lines[at : at + len(wanted)] == wanted]
    if starts:
        finding.start_line = min(starts, key=lambda start: abs(start - finding.start_line))
        finding.end_line, finding.commit = finding.start_line + len(wanted) - 1, head


def _inside(typed: str) -> str:
    path = normpath(typed.strip().removeprefix(f"{WORKSPACE}/"))
    if path.startswith("/") or path.split("/")[0] in ("..", ".", ".git") or not path.isprintable():
        raise Refused(f"Not reported: {typed!r} is not a file inside {WORKSPACE}.")
    return path
