"""Sums up how a repository's automatic setup stands."""

import hashlib

from django.db.models.functions import Now

from agent_worker.environment import file
from webapp.environments import wording
from webapp.environments.effective import mode_of
from webapp.environments.models import AutomaticSetup, Environment, Network
from webapp.environments.report import Overview, Report

_SUMMARIES = {
    "saved": "Tasks use the scripts and checks that an admin saved. If those are cleared, Treadle "
    "works them out by itself.",
    "off": "Automatic setup is off, so tasks find nothing of the project installed.",
    "ask": "This repository has zero data retention, so Treadle downloads its dependencies only "
    "if an admin allows that. Package registries would see their names.",
    "pending": "The next task works out from the default branch what to install and how to test.",
    "working": "A task is setting the repository up now.",
    "empty": wording.NOTHING_FOUND,
}
_ORIGINS = {
    "file": f"Tasks use {file.PATH} from the default branch.",
    "detected": "Treadle worked this out from the default branch.",
    "repaired": "Treadle worked this out from the default branch, and a model repaired it.",
}


def overview_of(settings: Environment) -> Overview:
    mode = mode_of(settings)
    if mode in ("saved", "off"):
        return Overview(state=mode, summary=_SUMMARIES[mode])
    row = AutomaticSetup.objects.filter(repository=settings.repository).first()
    report = row.report if row else None
    if mode == "ask":
        asking = Overview(state="ask", summary=_SUMMARIES["ask"])
        if report and not report.found.is_empty:
            asking.definition = report.found
        return asking
    threads = settings.repository.threads
    if row and row.claim and threads.filter(lease=row.claim, lease_expires__gt=Now()).exists():
        return Overview(state="working", summary=_SUMMARIES["working"])
    if not (row and report) or report.discarded or not (report.proof or report.found.is_empty):
        return Overview(state="pending", summary=_SUMMARIES["pending"])
    if report.found.is_empty and not report.missing:
        return Overview(state="empty", summary=_SUMMARIES["empty"], commit=report.commit)
    return _result(settings, report).model_copy(update={"retry_at": row.retry_at})


def _result(settings: Environment, report: Report) -> Overview:
    wanted = [] if settings.setup_network == Network.OFF else report.wanted_hosts
    works = report.proof is not None and report.proof.works
    return Overview(
        state="ready" if works else "incomplete",
        summary=_ORIGINS[report.origin] if report.proof else "Tasks find nothing installed.",
        origin=report.origin,
        commit=report.commit,
        definition=report.definition,
        version=hashlib.sha256(report.definition.model_dump_json().encode()).hexdigest()[:16],
        proof=report.proof,
        missing=report.missing,
        repair_note="" if works else report.repair_note,
        wanted_hosts=[] if works else [h for h in wanted if h not in settings.repair_hosts],
    )
