"""GitHub's CI, which reports by check runs and by the older commit statuses."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel

from webapp.forges import wire
from webapp.forges.http import Api
from webapp.forges.protocol import Forbidden, Job, NotFound
from webapp.forges.rest import at, web_link

_STATES: dict[str | None, Literal["pending", "passed", "failed"]] = {
    None: "pending",
    "pending": "pending",
    "action_required": "pending",
    "success": "passed",
    "neutral": "passed",
    "skipped": "passed",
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


class _Page(BaseModel):
    check_runs: list[_Run] = []
    statuses: list[_Status] = []
    workflow_runs: list[_WorkflowRun] = []
    jobs: list[_Run] = []


def jobs(api: Api, repo: str, commit: str) -> list[Job]:
    path = f"{at(repo)}/commits/{quote(commit, safe='')}"
    try:
        found = list(_check_runs(api, path))
    except Forbidden:  # A fine-grained token cannot be given the permission for checks.
        found = list(_actions_jobs(api, repo, commit))
    for page in api.pages(_Page, f"{path}/status", per_page=100):
        for each in page.statuses:
            state = _STATES.get(each.state, "failed")
            found.append(Job(each.context, state, web_link(each.target_url)))
    return found


def log_tail(api: Api, repo: str, job: Job, size: int) -> str:
    if job.log_id:
        with suppress(Forbidden, NotFound):  # Logs expire.
            return api.tail(f"{at(repo)}/actions/jobs/{int(job.log_id)}/logs", size)
    return ""


def _check_runs(api: Api, path: str) -> Iterator[Job]:
    for page in api.pages(_Page, f"{path}/check-runs", filter="latest", per_page=100):
        for run in page.check_runs:
            linked = re.search(r"/job/(\d+)", run.html_url)
            job_id = linked[1] if linked else str(run.id)
            yield run.job(job_id if run.app and run.app.slug == "github-actions" else "")


def _actions_jobs(api: Api, repo: str, commit: str) -> Iterator[Job]:
    path = f"{at(repo)}/actions/runs"
    runs = api.get(_Page, path, head_sha=commit, per_page=100).workflow_runs
    latest = {(run.workflow_id, run.event): run for run in sorted(runs, key=lambda run: run.id)}
    for run in latest.values():
        for page in api.pages(_Page, f"{path}/{run.id}/jobs", filter="latest", per_page=100):
            yield from (each.job(str(each.id)) for each in page.jobs)
