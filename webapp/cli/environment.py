"""The command that shows and steers a repository's automatic setup."""

from webapp.api.bodies import SetupOrder
from webapp.cli.backend import Backend
from webapp.cli.terminal import put
from webapp.environments.report import Overview


def run(backend: Backend, address: str | None, order: SetupOrder | None, as_json: bool) -> None:
    overview = backend.automatic_setup(backend.repository(address), order)
    put(overview.model_dump_json() if as_json else "\n".join(_lines(overview)))


def _lines(overview: Overview) -> list[str]:
    lines = [overview.summary, *(overview.proof.provided if overview.proof else [])]
    if definition := overview.definition:
        if definition.sources:
            lines.append(f"Read from {', '.join(definition.sources)}.")
        for title, text in definition.parts(with_checks=overview.proof is None):
            lines += ["", f"{title}:", *(f"  {line}" for line in text.splitlines())]
    if overview.proof and overview.proof.checks:
        lines += ["", "Checks on the default branch:"]
        lines += [f"  {each.command}  # {each.ending}" for each in overview.proof.checks]
    if overview.missing:
        lines += ["", *overview.missing, *filter(None, [overview.repair_note])]
    if overview.proof and (log := overview.proof.fault_log):
        lines += ["", log]
    for host in overview.wanted_hosts:
        lines.append(f"The repair wanted {host}. To allow it: treadle environment allow {host}")
    if overview.state == "ask":
        lines += ["", "To allow it: treadle environment on"]
    return lines
