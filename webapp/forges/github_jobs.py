"""Reads GitHub's CI results, from check runs and from the older commit statuses."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from pydantic import BaseModel

from webapp.forges import wire
from webapp.forges.http import Api
from webapp.forges.protocol import STATUS_NAME, Forbidden, Job, JobState, NotFound
from webapp.forges.rest import at, web_link

_STATES: dict[str | None, JobState] = {
    None: "pending",
    "pending": "pending",
    "action_required": "pending",
    "success": "passed",
    "neutral": "neutral",
    "skipped": "skipped",
    "cancelled": "cancelled",
    "stale": "cancelled",
}


class _App(BaseModel):
    slug: str = ""


class _Run(BaseModel):
    """A check run, or a job of GitHub Actions."""

    id: int
    name: wire.Text
    conclusion: str | None = None
    html_url: wire.Text = ""
    app: _App | None = None
    check_suite: wire.Created | None = None

    @property
    def is_actions(self) -> bool:
        return self.app is not None and self.app.slug == "github-actions"

    @property
    def suite(self) -> int:
        return self.check_suite.id if self.check_suite else 0

    def job(self, log_id: str) -> Job:
        state = _STATES.get(self.conclusion, "failed")
        return Job(self.name, state, web_link(self.html_url), log_id)


class _Status(BaseModel):
    context: wire.Text
    state: str
    target_url: wire.Text = ""


class _WorkflowRun(BaseModel):
    id: int
    workflow_id: int
    event: str
    conclusion: str | None = None
    check_suite_id: int | None = None


class _Page(BaseModel):
    check_runs: list[_Run] = []
    statuses: list[_Status] = []
    workflow_runs: list[_WorkflowRun] = []
    jobs: list[_Run] = []


def jobs(api: Api, repo: str, commit: str) -> list[Job]:
    path = f"{at(repo)}/commits/{quote(commit, safe='')}"
    try:
        found = list(_check_runs(api, repo, commit))
    except Forbidden:  # A fine-grained token cannot be given the permission for checks.
        found = list(_actions_jobs(api, repo, commit))
    for page in api.pages(_Page, f"{path}/status", per_page=100):
        for each in page.statuses:
            state = _STATES.get(each.state, "failed")
            found.append(Job(each.context, state, web_link(each.target_url)))
    return [job for job in found if job.name != STATUS_NAME]


def log_tail(api: Api, repo: str, job: Job, size: int) -> str:
    if job.log_id:
        with suppress(Forbidden, NotFound):  # Logs expire.
            return api.tail(f"{at(repo)}/actions/jobs/{int(job.log_id)}/logs", size)
    return ""


def _check_runs(api: Api, repo: str, commit: str) -> Iterator[Job]:
    path = f"{at(repo)}/commits/{quote(commit, safe='')}/check-runs"
    pages = api.pages(_Page, path, filter="latest", per_page=100)
    runs = [run for page in pages for run in page.check_runs]
    # "Latest" holds within a check suite, and each run of a workflow has a suite of its own.
    superseded = set()
    if len({run.suite for run in runs if run.is_actions}) > 1:
        with suppress(Forbidden, NotFound):  # Without the permission for Actions, all stay.
            every = _workflow_runs(api, repo, commit)
            superseded = {run.check_suite_id for run in every}
            superseded -= {run.check_suite_id for run in _current(every)}
    for run in runs:
        if run.suite not in superseded:
            linked = re.search(r"/job/(\d+)", run.html_url)
            job_id = linked[1] if linked else str(run.id)
            yield run.job(job_id if run.is_actions else "")


def _actions_jobs(api: Api, repo: str, commit: str) -> Iterator[Job]:
    for run in _current(_workflow_runs(api, repo, commit)):
        path = f"{at(repo)}/actions/runs/{run.id}/jobs"
        for page in api.pages(_Page, path, filter="latest", per_page=100):
            yield from (each.job(str(each.id)) for each in page.jobs)


def _workflow_runs(api: Api, repo: str, commit: str) -> list[_WorkflowRun]:
    pages = api.pages(_Page, f"{at(repo)}/actions/runs", head_sha=commit, per_page=100)
    return [run for page in pages for run in page.workflow_runs]


def _current(runs: list[_WorkflowRun]) -> list[_WorkflowRun]:
    """Picks the newest run of each workflow and event.

    One that was cancelled or skipped has tested nothing, so it hides no other's result.
    """
    ranked = sorted(runs, key=lambda run: (run.conclusion not in ("cancelled", "skipped"), run.id))
    return list({(run.workflow_id, run.event): run for run in ranked}.values())
