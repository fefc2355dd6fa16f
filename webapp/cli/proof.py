"""Prints the tests behind a proof's leading line, and what its screenshots show."""

from agent_worker.proof.model import RUNNER_CONFIG_WARNING, Proof
from agent_worker.proof.screenshots import Screenshots
from agent_worker.workspace.parts import name_some
from webapp.cli.terminal import tell

MAX_SHOWN = 5
_COLOURS = {"good": "green", "bad": "red", "warning": "yellow", "plain": "dim"}


def print_proof(proof: Proof | None) -> None:
    if proof is None:
        return
    for heading, row in proof.rows():
        tell(f"{heading.label}: {row.count}", _COLOURS[heading.tone])
        shown = row.tests[:MAX_SHOWN]
        for test in shown:
            tell(f"  {test.name} ({test.note})" if test.note else f"  {test.name}")
        if rest := row.count - len(shown):
            tell(f"  and {rest} more", "dim")
    if proof.runner_config:
        tell(f"{RUNNER_CONFIG_WARNING} {name_some(proof.runner_config)}", "yellow")
    for note in proof.notes:
        tell(note, "dim")


def print_screenshots(screenshots: Screenshots | None) -> None:
    if screenshots is None:
        return
    tell(f"Pages: {screenshots.headline}", "yellow" if screenshots.has_fault else "dim")
    for page in screenshots.pages:
        if page.state != "unchanged":
            tell(f"  {page.url}: {page.label}. {page.after.remark}".rstrip())
