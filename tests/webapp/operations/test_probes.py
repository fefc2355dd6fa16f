import json
import logging
import threading

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agent_worker.scripted.replies import say
from tests.support import ROOT, eventually, free_port, listening
from webapp.lib.log_format import formatter, logging_with
from webapp.operations import probes
from webapp.operations.periodic import Reporter

TOKEN = {"Authorization": "Bearer for-prometheus"}


def test_readiness_names_what_fails(client, owner, settings, monkeypatch):
    assert client.get("/readyz").json() == {"database": "ok", "disk": "ok"}
    with monkeypatch.context() as patch:
        patch.setattr(settings.CONFIG, "redis_url", f"redis://127.0.0.1:{free_port()}")
        answer = client.get("/readyz")
        assert (answer.status_code, answer.json()["redis"]) == (503, "failing")
        patch.setattr(settings.CONFIG, "home", settings.CONFIG.home / "unmounted")
        answer = client.get("/readyz")
        assert (answer.status_code, answer.json()["disk"]) == (503, "failing")
        assert client.get("/healthz").status_code == 200


def test_a_check_that_hangs_fails_and_is_not_begun_again(client, owner, monkeypatch):
    thawed, begun = threading.Event(), []
    monkeypatch.setattr(probes, "DEADLINE_SECONDS", 0.1)
    monkeypatch.setattr(probes, "_disk", lambda: (begun.append(1), thawed.wait(60)))
    assert [client.get("/readyz").json()["disk"] for _ in range(3)] == ["failing"] * 3
    assert begun == [1]
    thawed.set()
    eventually(lambda: client.get("/readyz").status_code == 200)


def test_metrics_need_a_token_and_hold_no_content(
    client, settings, monkeypatch, start, work, model
):
    assert client.get("/metrics", headers=TOKEN).status_code == 404
    monkeypatch.setattr(settings.CONFIG, "metrics_token", "for-prometheus")
    assert client.get("/metrics").status_code == 401
    model.will([say("Done.")])
    done = work(start("A private wish"))
    start()
    Reporter().report()

    text = client.get("/metrics", headers=TOKEN).text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    values = {" ".join([each.name, *each.labels.values()]): each.value for each in samples}
    assert values["treadle_tasks queued"] == values["treadle_turns_total completed"] == 1
    assert values["treadle_workers"] == values["treadle_recent_requests"] == 1
    assert values["treadle_tokens_total input"] == done.input_tokens > 0
    assert "private" not in text
    documented = (ROOT / "docs/operations.md").read_text()
    assert [each.name for each in samples if f"`{each.name}" not in documented] == []


def test_behind_tls_the_deploy_check_is_clean_and_only_probes_are_spared_the_redirect(install):
    public, port = "https://treadle.example.test", free_port()
    install.env |= {"TREADLE_PUBLIC_URL": public, "TREADLE_LOG_FORMAT": "json"}
    checked = install.manage("check", "--deploy", "--fail-level", "WARNING")
    assert "no issues (0 silenced)" in checked.stdout, checked.stderr

    install.start("up", "--port", str(port))
    eventually(lambda: listening(port), 60)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
        for probe in ("/healthz", "/readyz"):
            assert client.get(probe, headers={"Host": "a-pod"}).status_code == 200
        assert client.get("/settings/").headers["Location"] == f"{public}/settings/"
        proxied = {"Host": "treadle.example.test", "X-Forwarded-Proto": "https"}
        page = client.get("/accounts/login/", headers=proxied)
        assert "max-age=31536000" in page.headers["Strict-Transport-Security"]
        assert "Secure" in page.headers["Set-Cookie"]
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        assert client.post("/accounts/login/", headers=proxied).status_code == 403

        for body in (b"x" * 11 * 1024**2, (b"x" * 1024**2 for _ in range(11))):
            refused = client.post("/hooks/any/", content=body)
            assert (refused.status_code, refused.text) == (413, "The request is larger than 10 MB.")


def test_the_log_follows_a_turn_by_its_ids(caplog, start, work, model):
    caplog.set_level(logging.INFO, "webapp")
    model.will([say("Done.")])
    thread = work(start("A private wish"))
    lines = [json.loads(formatter("json").format(each)) for each in caplog.records]
    assert [(line["thread_id"], line["turn_id"], line["status"]) for line in lines][-1] == (
        str(thread.pk),
        thread.turn_id,
        "completed",
    )
    assert "private" not in str(lines)


@pytest.mark.parametrize("style", ["text", "json"])
def test_a_record_has_its_traceback_but_no_content_escape_or_second_line(caplog, style):
    content = "-".join(["private", "wish"])
    with logging_with(thread_id="abc"):
        try:
            raise ValueError(content)
        except ValueError:
            logging.getLogger("webapp").exception("At %s", "\x1b[2J\nERROR", extra={"x": content})
        text = formatter(style).format(caplog.records[0])
    assert text.count("ValueError (message withheld)") == 1
    assert "abc" in text
    assert [each for each in (content, "\x1b", "\nERROR") if each in text] == []
