"""Describes a checkout's branch for a review, and prints a review's findings."""

import base64
from pathlib import Path

from agent_worker.errors import TreadleError
from agent_worker.review.report import ReviewReport
from webapp.api.bodies import MAX_PACK_BYTES, BranchToReview
from webapp.cli.checkout import current_checkout, git, say
from webapp.cli.proof import print_proof
from webapp.cli.terminal import put, tell

NO_CHECKOUT = "This folder is in no git checkout. Go to one, or give a pull request's address."
_COLOURS = {"blocking": "red", "should_fix": "yellow", "minor": ""}


def current_branch(base: str) -> BranchToReview:
    """Packs the commits between the base and HEAD, whether or not they have been pushed."""
    folder = current_checkout(NO_CHECKOUT)
    if not (head := say(folder, "rev-parse", "-q", "--verify", "HEAD")):
        raise TreadleError("The checkout has no commit yet, so there is nothing to review.")
    ref, name = _base(folder, base)
    if not (start := say(folder, "merge-base", ref, head)):
        raise TreadleError(f"HEAD has no history in common with {ref}. Is the clone shallow?")
    if start == head:
        raise TreadleError(
            f"There is nothing to review: {ref} has all the commits of HEAD. Commit your work, or "
            "name another branch with --base."
        )
    if say(folder, "status", "--porcelain"):
        tell("Changes that are not committed are not reviewed.", "yellow")
    wanted = f"{head}\n^{start}\n".encode()
    packed = git(folder, "pack-objects", "-q", "--revs", "--stdout", stdin=wanted)
    if packed.returncode:
        raise TreadleError(packed.stderr.decode(errors="replace").strip())
    if len(packed.stdout) > MAX_PACK_BYTES:
        raise TreadleError(
            f"The commits since {ref} take more than {MAX_PACK_BYTES // 1024**2} MB. Push them, "
            "and review their pull request."
        )
    log = git(folder, "log", "--reverse", "--format=%B", "-100", f"{start}..{head}").stdout
    return BranchToReview(
        name=say(folder, "branch", "--show-current"),
        head=head,
        base=start,
        base_branch=name,
        description=log.decode(errors="replace")[:100_000],
        pack=base64.b64encode(packed.stdout).decode(),
    )


def _base(folder: Path, typed: str) -> tuple[str, str]:
    """Returns the ref to compare with, and its branch's name. A remote's is the fresher one."""
    remotes = sorted(say(folder, "remote").split(), key=lambda name: name != "origin")
    named = next((each for each in remotes if typed.startswith(f"{each}/")), "")
    if named:
        remotes, typed = [named], typed.removeprefix(f"{named}/")
    heads = (say(folder, "symbolic-ref", "-q", f"refs/remotes/{each}/HEAD") for each in remotes)
    usual = [*(each.split("/", 3)[-1] for each in heads if each), "main", "master", "trunk"]
    for name in [typed] if typed else usual:
        for ref in [*(f"refs/remotes/{each}/{name}" for each in remotes), f"refs/heads/{name}"]:
            if say(folder, "rev-parse", "-q", "--verify", ref):
                return ref, name
    if typed:
        raise TreadleError(f"The checkout has no branch {typed!r}.")
    raise TreadleError("Treadle cannot tell which branch this one is for. Name it with --base.")


def _print_findings(review: ReviewReport) -> None:
    for each in review.findings:
        if each.state == "resolved":
            if each.number in review.resolved:
                put(f"\n{each.place}: {each.title}\n{each.evidence}", "dim")
            continue
        label = "Withdrawn" if each.state == "withdrawn" else each.label
        put(f"\n{each.place}: {label}: {each.title}", _COLOURS[each.severity])
        put(each.why)
        if each.suggestion:
            put(f"Suggested in place of those lines:\n{each.suggestion}")
        if each.reproduction:
            put(f"$ {each.reproduction.command}", "dim")
        put(each.evidence, "dim")
        if each.resolution:
            put(f"The model's reason: {each.resolution}")


def show(review: ReviewReport, *, with_findings: bool, with_proof: bool) -> None:
    if with_findings:
        _print_findings(review)
    if with_proof and review.proof:
        tell(f"Checks: {review.proof.headline}.")
        print_proof(review.proof)
    tell(f"Review of {review.head[:10]}: {review.headline}.")
    if review.newer_head:
        tell(f"The newest commit, {review.newer_head[:10]}, has not been reviewed.", "yellow")
