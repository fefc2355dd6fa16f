"""GitLab's pipelines, and Treadle's status among their jobs."""

import pytest

from tests.support.gitlab_stage import GitLabStage
from tests.support.gitlab_state import Refusal
from webapp.forges.protocol import CommitStatus, Forbidden, TooEarly

PROOF = CommitStatus("success", "1 fixed", "https://treadle.example.test/tasks/1")


@pytest.fixture
def stage(gitlab):
    return GitLabStage(gitlab)


def states(stage, commit):
    return {job.name: job.state for job in stage.forge.jobs(stage.repo, commit)}


def test_jobs_of_the_newest_pipeline_and_its_children_with_their_logs(stage):
    server, repo, head = stage.server, stage.repo, stage.state.commit_of("main")
    server.page_size = 3
    server.job(server.pipeline(repo, head), "superseded", "failed")
    pipeline = server.pipeline(repo, head)
    for name, status, is_allowed in [
        ("retried", "failed", False),
        ("retried", "success", False),
        ("flaky", "failed", True),
        ("optional", "manual", True),
        ("gate", "manual", False),
        ("stopped", "canceled", False),
    ]:
        server.job(pipeline, name, status, allow_failure=is_allowed)
    child = server.pipeline(repo, head, source="parent_pipeline")
    log = (
        "section_start:1:step_script\r\x1b[0K$ pytest\n"
        "2026-01-02T03:04:05.678901Z 01O FAILED a-sec\n2026-01-02T03:04:05.678902Z 01O+ret\n"
    )
    server.job(child, "unit", "failed", log)
    elsewhere = server.pipeline(server.repository(stage.bot, {}), head)
    server.job(elsewhere, "not ours", "failed")
    for name, downstream in [("tests", child), ("deploy", elsewhere)]:
        server.job(pipeline, name, "success", kind="bridge", downstream_pipeline=downstream)

    assert states(stage, head) == {
        "retried": "passed",
        "flaky": "warning",
        "optional": "neutral",
        "gate": "pending",
        "stopped": "cancelled",
        "tests": "passed",
        "tests / unit": "failed",
        "deploy": "passed",
    }
    (failed,) = (job for job in stage.forge.jobs(repo, head) if job.state == "failed")
    assert stage.forge.log_tail(repo, failed, 1000) == "\x1b[0K$ pytest\nFAILED a-secret\n"


def test_a_merged_results_pipeline_counts_only_for_its_own_push_and_takes_the_status(stage):
    server, repo, head = stage.server, stage.repo, stage.open_pull().head_commit
    merged = server.merged_result(stage.state, stage.state.merge_requests[1].fields)
    pipeline = server.pipeline(repo, merged, "refs/merge-requests/1/merge", "merge_request_event")
    server.job(pipeline, "tests", "failed")
    stage.forge.set_status(repo, head, PROOF)
    assert states(stage, head) == {"tests": "failed"}
    assert (stage.state.pipelines, list(stage.statuses(merged))) == ([pipeline], ["treadle/proof"])

    pushed = server.add_files(stage.alice, repo, {"c.py": ""}, branch="treadle/fix")
    assert states(stage, pushed) == {}


def test_the_status_never_makes_a_green_pipeline_where_ci_is_expected(stage):
    server, repo = stage.server, stage.repo

    def assert_it_waits(commit):
        with pytest.raises(TooEarly):
            stage.forge.set_status(repo, commit, PROOF)
        assert stage.statuses(commit) == {}

    stage.state.settings["only_allow_merge_if_pipeline_succeeds"] = True
    assert_it_waits(stage.state.commit_of("main"))
    stage.state.settings["only_allow_merge_if_pipeline_succeeds"] = False
    head = server.add_files(stage.alice, repo, {".gitlab-ci.yml": "invalid"})
    assert_it_waits(head)
    server.pipeline(repo, head, status="failed")
    assert_it_waits(head)
    assert states(stage, head) == {"pipeline": "failed"}

    pipeline = server.pipeline(repo, head)
    server.job(pipeline, "deploy", "manual", allow_failure=True)
    assert_it_waits(head)
    server.job(pipeline, "tests", "running")
    stage.forge.set_status(repo, head, PROOF)
    assert stage.state.jobs[-1]["pipeline_id"] == stage.state.pipelines[-1]["id"] == pipeline["id"]


def test_hidden_pipelines_count_as_none_only_if_ci_is_turned_off(stage):
    def hide(call):
        if call.url.path.endswith("/pipelines"):
            raise Refusal(403, "403 Forbidden")

    stage.server.refuse, head = hide, stage.state.commit_of("main")
    with pytest.raises(Forbidden):
        states(stage, head)
    stage.state.settings["jobs_enabled"] = False
    assert states(stage, head) == {}
