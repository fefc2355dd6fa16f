"""Reads the jobs of a commit's pipelines on GitLab, and adds Treadle's status to one."""

import re
from collections.abc import Iterator
from textwrap import shorten
from urllib.parse import quote

from pydantic import BaseModel

from webapp.forges import gitlab_wire as wire
from webapp.forges.gitlab_api import Project
from webapp.forges.protocol import (
    STATUS_CHARACTERS,
    STATUS_NAME,
    CommitStatus,
    Forbidden,
    Job,
    JobState,
    NotFound,
    TooEarly,
)
from webapp.forges.rest import web_link
from webapp.forges.wire import Text

MAX_CHILD_DEPTH = 2
"""GitLab nests child pipelines no deeper."""

_STATES: dict[str, JobState] = {
    "success": "passed",
    "failed": "failed",
    "canceled": "cancelled",
    "canceling": "cancelled",
    "skipped": "skipped",
}
_STAMP = r"\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[OE]"
# A runner can put the time before each line, with a "+" where it has broken one in two.
_DECORATION = re.compile(rf"(?m)\n{_STAMP}\+|^{_STAMP}[ +]|section_(start|end):\d+:[^\r\n]*\r")


class _Job(BaseModel):
    id: int
    name: Text
    status: str
    allow_failure: bool = False
    web_url: Text = ""
    target_url: Text = ""
    pipeline_id: int | None = None
    downstream_pipeline: wire.Pipeline | None = None

    def shown(self, prefix: str, log_id: str = "") -> Job:
        state = _STATES.get(self.status, "pending")
        if self.allow_failure and self.status == "failed":
            state = "warning"
        elif self.allow_failure and self.status == "manual":  # Any other manual job blocks.
            state = "neutral"
        return Job(prefix + self.name, state, web_link(self.web_url or self.target_url), log_id)


class _Commit(BaseModel):
    parent_ids: list[str]


def jobs(project: Project, commit: str) -> list[Job]:
    found = []
    for pipeline in _pipelines(project, commit):
        own = _jobs_in(project, pipeline)
        # It has no jobs if its configuration is invalid, or if Treadle may not read a fork's.
        if not own and pipeline.source != "external":
            state = _STATES.get(pipeline.status, "pending")
            own = [Job("pipeline", state, web_link(pipeline.web_url))]
        found += own
    return found


def log_tail(project: Project, job: Job, size: int) -> str:
    if not (ids := re.fullmatch(r"(\d+)/(\d+)", job.log_id)):
        return ""
    try:
        log = Project(project.api, int(ids[1])).tail(f"/jobs/{ids[2]}/trace", size)
    except (Forbidden, NotFound):
        return ""
    return _DECORATION.sub("", log)


def set_status(project: Project, commit: str, status: CommitStatus) -> None:
    """Adds the status to the commit's pipeline.

    GitLab makes a pipeline for a status that finds none, and works out a pipeline's result from its
    jobs. Treadle's status must not be all that a green pipeline holds where CI is expected.
    """
    fields: dict[str, object] = {
        "name": STATUS_NAME,
        "state": "success" if status.state == "success" else "failed",
        "description": shorten(status.description, STATUS_CHARACTERS, placeholder="…"),
        "target_url": status.url,
    }
    details = project.get(wire.Project)
    ours = [each for each in _pipelines(project, commit) if each.project_id == details.id]
    if ours and any(job.state not in ("skipped", "neutral") for job in _jobs_in(project, ours[0])):
        commit, fields["pipeline_id"] = ours[0].sha, ours[0].id
    elif any(each.source != "external" for each in ours) or _expects_ci(project, details, commit):
        raise TooEarly("The commit has no pipeline with jobs yet.")
    project.send(object, "POST", f"/statuses/{quote(commit, safe='')}", **fields)


def _expects_ci(project: Project, details: wire.Project, commit: str) -> bool:
    if details.only_allow_merge_if_pipeline_succeeds or details.ci_config_path:
        return True
    try:
        project.get(object, "/repository/files/.gitlab-ci.yml", ref=commit)
    except NotFound:
        return False
    return True


def _pipelines(project: Project, commit: str) -> list[wire.Pipeline]:
    """Lists the newest pipeline of each branch and merge request, those of merge requests first."""
    if not commit:
        return []
    try:
        listed = list(project.each(wire.Pipeline, "/pipelines", sha=commit))
    except Forbidden:
        if project.get(wire.Project).jobs_enabled:
            raise
        return []
    newest: dict[tuple[str, bool], wire.Pipeline] = {}
    for each in sorted([*listed, *_head_pipelines(project, commit)], key=lambda each: -each.id):
        ref = re.sub(r"^(refs/merge-requests/\d+)/\w+$", r"\1", each.ref)
        newest.setdefault((ref, each.source == "external"), each)
    return sorted(newest.values(), key=lambda each: each.source != "merge_request_event")


def _head_pipelines(project: Project, commit: str) -> Iterator[wire.Pipeline]:
    """Finds pipelines that the commit does not list: a fork's, and those for merged results."""
    commits = "/repository/commits"
    try:
        for each in project.each(wire.MergeRequest, f"{commits}/{quote(commit)}/merge_requests"):
            if (each.state, each.sha) != ("opened", commit):
                continue
            head = project.get(wire.MergeRequest, f"/merge_requests/{each.iid}").head_pipeline
            if head and head.sha == commit:
                yield head
            # Just after a push, the head pipeline is still that of the commit before.
            elif head and re.fullmatch(r"refs/merge-requests/\d+/(merge|train)", head.ref):
                merged = project.get(_Commit, f"{commits}/{quote(head.sha)}")
                if commit in merged.parent_ids:
                    yield head
    except NotFound:
        return


def _jobs_in(
    project: Project, pipeline: wire.Pipeline, prefix: str = "", depth: int = 0
) -> list[Job]:
    home, path = Project(project.api, pipeline.project_id), f"/pipelines/{pipeline.id}"
    try:
        builds = list(home.each(_Job, f"{path}/jobs"))
        bridges = list(home.each(_Job, f"{path}/bridges"))
        statuses = f"/repository/commits/{quote(pipeline.sha)}/statuses"
        reported = list(home.each(_Job, statuses, pipeline_id=pipeline.id))
    except (Forbidden, NotFound):
        return []
    found = [each.shown(prefix, f"{pipeline.project_id}/{each.id}") for each in builds]
    for bridge in bridges:
        found.append(bridge.shown(prefix))
        child = bridge.downstream_pipeline
        # Another project's logs are not for this one's readers.
        if child and child.project_id == pipeline.project_id and depth < MAX_CHILD_DEPTH:
            for job in _jobs_in(project, child, f"{prefix}{bridge.name} / ", depth + 1):
                is_allowed = bridge.allow_failure and job.state == "failed"
                found.append(job._replace(state="warning") if is_allowed else job)
    known = {each.id for each in [*builds, *bridges]}
    for each in reported:
        is_here = each.pipeline_id == pipeline.id or not (each.pipeline_id or depth)
        if is_here and each.id not in known and each.name != STATUS_NAME:
            found.append(each.shown(prefix))
    return found
