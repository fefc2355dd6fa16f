"""What people and the model are told about an environment."""

from agent_worker.environment import file, services
from agent_worker.environment.pages import read_pages
from agent_worker.prompt import prompt_text
from webapp.environments.effective import Effective
from webapp.environments.report import Report

NOT_ALLOWED = (
    "No dependencies are installed. The repository has zero data retention, so an admin must first "
    "allow Treadle to download them."
)
NOTHING_FOUND = "Treadle found nothing to install or test on the default branch."


def beginning(report: Report) -> str:
    source = file.PATH if report.origin == "file" else "the files on its default branch"
    return f"Setting the repository up from {source}. Later tasks reuse the result."


def missing(environment: Effective) -> list[str]:
    report = environment.report
    if report is None:
        return []
    if report.proof is None and not report.found.is_empty:
        return [NOT_ALLOWED]
    return report.missing


def notice(environment: Effective) -> str:
    """Returns what a new task's page says about the environment, if something is missing."""
    if not (lacking := missing(environment)):
        return ""
    ending = "The task goes on. An admin finds more on the repository's Environment page."
    return " ".join([*lacking, ending])


def for_model(environment: Effective, provided: list[str], lacking: list[str]) -> list[str]:
    """Returns paragraphs for the instructions. None quotes what a script has printed."""
    parts = [prompt_text("setup")] if environment.definition.setup_script else []
    parts.append(" ".join([*provided, *services.describe(environment.definition.services)]))
    proof = environment.report.proof if environment.report else None
    proved = {each.command: each for each in proof.checks} if proof else {}
    passing, others = [], []
    for check in environment.checks:
        known = proved.get(check.command)
        if known and known.verdict in ("failed", "slow"):
            others.append(f"{check.command}  # On the default branch it {known.summary}")
        elif known is None or known.started:
            passing.append(check.command)
    if passing and not lacking:
        parts.append("\n".join(["Before you finish a change, these checks should pass:", *passing]))
    else:
        others = passing + others
    if others:
        lead = "These checks run after your change. Add no failure to those that they have already:"
        parts.append("\n".join([lead, *others]))
    if environment.definition.dev_server:
        pages = " ".join(read_pages(environment.definition.pages))
        lead = f"This starts the dev server, which serves {pages}"
        parts.append(f"{lead}\n{environment.definition.dev_server}")
    if gaps := [*lacking, *missing(environment)]:
        lead = (
            "The environment is incomplete, which is not your doing. Work with what there is, "
            "and say in your answer what you could not test."
        )
        parts.append("\n".join([lead, *(f"- {each}" for each in gaps)]))
    return list(filter(None, parts))
