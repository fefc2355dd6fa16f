"""The record of an automatic setup: what was found, and how its proof went."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from agent_worker.environment.check_output import Verdict
from agent_worker.environment.definition import Definition

Origin = Literal["file", "detected", "repaired"]
_SAID = {
    "passed": "passed",
    "failed": "ran and failed",
    "slow": "was still running at its time limit",
    "not_started": "could not start",
    "unclear": "gave no clear result",
    "blind": "would miss a change",
}


class CheckProof(BaseModel):
    command: str
    verdict: Verdict
    reason: str = ""
    tail: str = ""
    seconds: float = 0

    @property
    def started(self) -> bool:
        return self.verdict not in ("not_started", "unclear", "blind")

    @property
    def ending(self) -> str:
        return _SAID[self.verdict]

    @property
    def summary(self) -> str:
        return self.ending + (f": {self.reason}" if self.reason else "")


class SetupProof(BaseModel):
    """One run of an environment on the default branch, from a clean start."""

    failed_script: Literal["", "setup", "resume"] = ""
    log: str = ""
    """The end of the failed script's output."""
    outage: bool = False
    """The setup failed because of a server or the sandbox, so it may work later as it is."""
    checks: list[CheckProof] = []
    hosts: list[str] = []
    """The hosts that the setup contacted."""
    provided: list[str] = []
    """A sentence on each runtime and service that is installed."""

    @property
    def works(self) -> bool:
        return not self.failed_script and all(each.started for each in self.checks)

    @property
    def needs_another_script(self) -> bool:
        """Says whether a repair could help. A blind check needs a build, which it cannot add."""
        unstarted = (each.verdict != "blind" for each in self.checks if not each.started)
        return not self.outage and (bool(self.failed_script) or any(unstarted))

    @property
    def faults(self) -> list[str]:
        """Returns a sentence on each thing that does not work."""
        faults = [f"`{c.command}` {c.summary}." for c in self.checks if not c.started]
        if self.failed_script == "setup":
            cause = ", for a reason outside the repository" if self.outage else ""
            faults.append(f"The setup failed on the default branch{cause}.")
        if self.failed_script == "resume":
            faults.append("The services or the resume script failed to start.")
        return faults

    @property
    def fault_log(self) -> str:
        logs = [f"$ {c.command}\n{c.tail}\n[It {c.summary}.]" for c in self.checks if not c.started]
        return "\n\n".join(filter(None, [self.log, *logs]))


class Report(BaseModel):
    origin: Origin
    commit: str
    """The tip of the default branch when it was last read."""
    at: datetime
    found: Definition
    """What the repository's files say."""
    repaired: Definition | None = None
    locks: str = ""
    """A hash of the commit's lock files."""
    conditions: str = ""
    """A hash of the admins' settings that bear on the proof."""
    discarded: bool = False
    """An admin has asked for a fresh start. Until a task makes it, the report stays in use."""
    proof: SetupProof | None = None
    """None if there is nothing to run, or an admin has yet to allow it."""
    failures: int = 0
    """How many proofs in a row have not worked."""
    repair_tried: bool = False
    repair_note: str = ""
    """Why the repair did not succeed."""
    repair_hosts: list[str] = []
    """The hosts that the detected setup contacted, which are those that a repair may reach."""
    wanted_hosts: list[str] = []
    """The hosts that the repair was refused."""

    @property
    def definition(self) -> Definition:
        return self.repaired or self.found

    @property
    def missing(self) -> list[str]:
        return [*(self.proof.faults if self.proof else []), *self.definition.missing]


class Overview(BaseModel):
    """How a repository's automatic setup stands, for the page, the API and the command line."""

    state: Literal["saved", "off", "ask", "pending", "working", "empty", "ready", "incomplete"]
    summary: str
    origin: Origin | None = None
    commit: str = ""
    """The commit of the default branch that was read."""
    definition: Definition | None = None
    version: str = ""
    """Changes whenever the definition does."""
    proof: SetupProof | None = None
    missing: list[str] = []
    repair_note: str = ""
    wanted_hosts: list[str] = []
    """The hosts that a repair was refused, and that an admin can allow."""
    retry_at: datetime | None = None
    """The first task after this time tries again."""

    @property
    def can_be_kept(self) -> bool:
        return self.origin != "file" and self.proof is not None and self.proof.works
