"""The fake GitLab's pipelines, jobs and commit statuses."""

from gitlab.v4 import objects as real

from tests.support.gitlab_routes import by_id, matching, route
from tests.support.gitlab_state import DEVELOPER, REPORTER

_JOB = ("id", "name", "status", "stage", "allow_failure", "web_url", "downstream_pipeline")
_STATUS = ("id", "name", "status", "sha", "allow_failure", "target_url", "description")


def _shown(job, names):
    return {name: job[name] for name in names if name in job}


def _as_status(job):
    return dict.fromkeys(_STATUS) | _shown(job, (*_STATUS, "pipeline_id"))


@route("GET", real.ProjectPipelineManager, role=REPORTER)
def _pipelines(call):
    own = (each for each in reversed(call.project.pipelines) if each["source"] != "parent_pipeline")
    return call.page(matching(call, own, "sha"))


def _latest_jobs(call):
    return list({(job["pipeline_id"], job["name"]): job for job in call.project.jobs}.values())


@route("GET", real.ProjectPipelineJobManager, real.ProjectPipelineBridgeManager, role=REPORTER)
def _jobs(call):
    kind = "bridge" if call.url.path.endswith("/bridges") else "build"
    wanted = (kind, int(call.path["pipeline_id"]))
    found = (j for j in _latest_jobs(call) if (j["kind"], j["pipeline_id"]) == wanted)
    return call.page([_shown(j, _JOB) for j in sorted(found, key=lambda j: -j["id"])])


@route("GET", "/projects/{project_id}/jobs/{id}/trace", role=REPORTER)
def _trace(call):
    return call.hub.logs.get(by_id(call, call.project.jobs)["id"], "").encode()


@route("GET", real.ProjectCommitStatusManager, role=REPORTER, more="pipeline_id stage")
def _statuses(call):
    """Ignores `pipeline_id`, as GitLab does before 17.8."""
    found = (each for each in _latest_jobs(call) if each["sha"] == call.path["commit_id"])
    return call.page([_as_status(each) for each in matching(call, found, "stage")])


class _StatusManager:
    """python-gitlab posts a status to another path than the one at which it lists them."""

    _path = "/projects/{project_id}/statuses/{commit_id}"
    _create_attrs = real.ProjectCommitStatusManager._create_attrs


@route("POST", _StatusManager, role=DEVELOPER, more="pipeline_id")
def _add_status(call):
    given, sha, hub = call.given, call.path["commit_id"], call.hub
    assert given["state"] in ("pending", "running", "success", "failed", "canceled", "skipped")
    found = [each for each in call.project.pipelines if each["sha"] == sha]
    found = [each for each in found if given.get("pipeline_id") in (None, each["id"])]
    pipeline = found[-1] if found else hub.pipeline(call.project.path, sha, source="external")
    fields = {name: given.get(name) for name in ("target_url", "description")}
    fields |= {"kind": "status", "stage": "external"}
    return _as_status(hub.job(pipeline, given["name"], given["state"], **fields))
