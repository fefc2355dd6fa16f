"""Screenshots and attachments, from the sandbox to the pull request."""

import base64
import re
from urllib.parse import urlsplit

import pytest

from agent_worker.scripted.replies import Refusal, say, shell
from tests.support.api import Api
from tests.support.forge import change
from tests.support.gitlab_stage import GitLabStage
from tests.support.model import PNG
from tests.support.threads import finished
from webapp.forges import gitea_uploads
from webapp.forges.actions import connect
from webapp.forges.protocol import Unavailable
from webapp.pulls.actions import publish
from webapp.pulls.uploads import Upload
from webapp.repos.actions.picking import attach_from_forge
from webapp.threads.actions import send_message, start_thread, try_environment
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Thread
from webapp.threads.results.outcome import error_of

MAKE = f"""base64 -d <<<{base64.b64encode(PNG).decode()} >/tmp/after.png
echo '<p>0123456789' >/tmp/report.html; echo noise >/tmp/debug.log; echo 1 >>greet.py
"""
ANSWER = """![New look @ann](/tmp/after.png "At last"), ![none](/tmp/gone.png) and [a report][1]

[1]: /tmp/report.html"""
SITE = {
    "index.html": "<h1>Shop</h1>",
    "about.html": "<script>location = 'sign-in.html?next=1'</script>",
    "sign-in.html": "<h1>Sign in</h1>",
    "cart.html": "<h1>Cart</h1>",
    "serve.sh": "python3 -m http.server 8000",
    ".treadle/environment.toml": """dev_server = "bash serve.sh"
pages = ["localhost:8000", "/about.html", "/cart.html", "/new.html"]""",
}
REDESIGN = """echo "<h1>Store</h1>" >index.html; echo New >new.html
echo "<script>no()</script>" >>cart.html"""


def test_gitea_gets_each_picture_once_and_loses_those_of_older_files(
    shop, gitea, owner, model, settle, client, monkeypatch
):
    gitea.add_files(shop.maintainer, shop.name, SITE)
    api = Api(owner)
    api.post(f"repositories/{shop.repository.pk}/environment/automatic", action="on")
    real, lost = gitea_uploads.upload, []

    def lose_one_answer(*arguments):
        url = real(*arguments)
        if arguments[3].startswith("after") and not lost:
            lost.append(url)
            raise Unavailable("The answer was lost.")
        return url

    monkeypatch.setattr(gitea_uploads, "upload", lose_one_answer)
    model.will(*change(MAKE + REDESIGN, ANSWER))
    shop.label(shop.issue())
    settle()
    thread = settle()

    assert "bash serve.sh" in str(model.requests[0]["input"])
    found = api.get(f"tasks/{thread.pk}")["checks"]["screenshots"]
    assert [page["state"] for page in found["pages"]] == ["changed", "unchanged", "failed", "new"]
    assert "no is not defined" in found["pages"][2]["after"]["error"]
    assert api.get(f"tasks/{thread.pk}/publication")["checks"]["screenshots"] == found
    client.force_login(owner)
    tab = f"{thread.get_absolute_url()}publication/"
    after = found["pages"][0]["after"]["image"]
    assert f"images/{after}" in client.get(tab).text

    (pull,) = shop.pulls()
    assert found["headline"] in pull["body"]
    assert found["pages"][1]["after"]["redirected_to"] == "http://localhost:8000/sign-in.html"
    uploaded = re.findall(r"!\[(.*?)\]\((.*?)\)", pull["body"])
    assert [caption for caption, _ in uploaded][:3] == ["Before", "After", "Before and after"]
    fetched = gitea.api(shop.maintainer).get(gitea.url + urlsplit(uploaded[1][1]).path)
    assert fetched.content == thread.read_file(after)
    # Gitea takes no HTML, and the picture whose answer was lost is a link for now.
    assert re.search(r"\[report.html\]\(.*/attachments/attachment-", pull["body"])
    assert re.search(r"[^!]\[New look @\u2060ann\]\(.*/images/attachment-", pull["body"])
    assert "/tmp/" not in shop.bot_comments(1)[0]

    # A turn that fails leaves newer files, of which there are no pictures.
    model.will([shell("echo 'echo No module; exit 3' >serve.sh")], Refusal(401, "Bad key"))
    send_message(owner, thread, "Break it")
    finished(thread)
    assert "screenshots" not in api.get(f"tasks/{thread.pk}")["checks"]
    assert api.get(f"tasks/{thread.pk}/publication")["checks"]["screenshots"] is None
    assert "<img" not in client.get(tab).text

    model.will(*change("true"))
    send_message(owner, thread, "Go on")
    thread = settle()

    (pull,) = shop.pulls()
    problem = "No screenshots. The dev server did not start: it exited with code 3."
    assert problem in pull["body"]
    assert "before the latest work" in pull["body"]
    assert re.findall(r"!\[.*?\]\((.*?)\)", pull["body"]) == lost
    assert [each["browser_download_url"] for each in shop.call("GET", "issues/2/assets")] == lost
    shown = client.get(tab).text
    assert (problem in shown, "No module" in shown, "<img" in shown) == (True, True, False)

    erase_thread(owner, thread)
    assert not Upload.objects.exists()
    assert not thread.commits.exclude(sealed_screenshots=b"").exists()


@pytest.fixture
def published(owner, provider, model):
    def run(repository, *, zdr=False, secret=None):
        thinking = [say("See [the log](/tmp/debug.log)."), shell("true")]
        first, answer, description = change(MAKE, ANSWER)
        model.will(first, thinking, answer, description)
        thread = finished(start_thread(owner, repository, provider.models.first(), "Restyle"))
        if zdr:
            type(provider).objects.update(zdr_approved=True)
            Thread.objects.update(zdr=True)
        if secret:
            Api(owner).ok("PATCH", f"repositories/{repository.pk}/environment", secrets=secret)
        publish(owner, thread)
        return finished(thread)

    return run


@pytest.mark.parametrize(
    ("since", "expected"),
    [
        ({}, [PNG, b"<p>0123456789\n"]),
        ({"zdr": True}, []),
        ({"secret": {"K": "0123456789"}}, [PNG]),
    ],
)
def test_gitlab_gets_an_answers_files_unless_zdr_or_a_secret_forbids_it(
    gitlab, owner, team, published, since, expected
):
    stage = GitLabStage(gitlab, {"greet.py": ""})
    connection = connect(owner, team, kind="gitlab", url=gitlab.url, token=stage.bot.token)
    repository = attach_from_forge(owner, connection, stage.repo)

    published(repository, **since)

    uploads, body = gitlab.find(stage.repo).uploads, stage.forge.pull(stage.repo, 1).body
    assert list(uploads.values()) == expected
    assert re.findall(r"\]\((\S*/uploads/\S*)\)", body) == list(uploads)
    assert ("attachment-" in body) == ("secret" in since)
    assert stage.forge.upload(stage.repo, 1, "again.png", PNG, is_retry=True) == ""


def test_github_gets_links_and_says_so_if_the_sandbox_has_no_browser(
    hub, owner, team, published, monkeypatch
):
    repository = team.repositories.get()
    api, path = Api(owner), f"repositories/{repository.pk}/environment"
    assert "Name a page" in api.send("PATCH", path, '{"dev_server": "true"}').text
    api.ok("PATCH", path, dev_server="true", pages="localhost:8000")
    monkeypatch.setattr("agent_worker.browser.session._FIND", "false")

    thread = published(repository)

    body = hub.pulls()[0]["body"]
    assert "No screenshots. The sandbox has no browser." in body
    assert "![" not in body
    assert re.findall(rf"{thread.pk}/(\w+)/attachment-", body) == ["images", "attachments"]
    assert "has no browser" in error_of(finished(try_environment(owner, repository)))
