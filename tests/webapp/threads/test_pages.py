import re

from django.urls import reverse

from agent_worker.events import CallFinished, CallStarted
from agent_worker.scripted.replies import call, say, shell, think
from webapp.threads import record, transcript
from webapp.threads.erasing import erase_thread
from webapp.threads.models import Thread
from webapp.threads.templatetags.text import markdown

RULES = {"mode": "workspace-write", "policy": "never"}
ATTACK = "<img src=x onerror=alert(1)>"


def test_a_viewer_gets_no_composer(client, start, viewer):
    client.force_login(viewer)
    page = client.get(start().get_absolute_url()).text
    assert "Do it" in page
    assert "Follow-up" not in page


def test_another_teams_model_and_repository_cannot_be_chosen(
    client, outsider, repository, provider
):
    client.force_login(outsider)
    client.post(
        "/tasks/",
        RULES | {"prompt": "x", "repository": repository.pk, "model": provider.models.first().pk},
    )
    assert not Thread.objects.exists()


def test_a_wrong_branch_is_refused(client, member, repository, provider):
    client.force_login(member)
    form = {"repository": repository.pk, "model": provider.models.first().pk}
    page = client.post(
        "/tasks/", RULES | form | {"prompt": "A long thought", "branch": "--upload-pack=x"}
    ).text
    assert "has no branch named" in page
    assert not Thread.objects.exists()


def test_what_people_and_models_write_stays_text(client, owner, model, start, work):
    patch = f"*** Begin Patch\n*** Add File: {ATTACK}.html\n+{ATTACK}\n*** End Patch"
    plan = call("update_plan", plan=[{"step": ATTACK, "status": "pending"}], explanation=ATTACK)
    calls = [plan, shell(f"echo '{ATTACK}'"), call("apply_patch", input=patch), call(ATTACK)]
    model.will([think(ATTACK), *calls], [say(f"{ATTACK}\n```{ATTACK}\n{ATTACK}\n```")])
    thread = work(start(f'{ATTACK}"; x'))
    client.force_login(owner)
    for name in ("task", "task_changes"):
        page = client.get(reverse(name, args=[thread.pk]))
        assert "&lt;img" in page.text
        assert "<img src=x" not in page.text
        assert "default-src 'self'" in page["Content-Security-Policy"]
    assert "<img src=x" not in client.get("/").text
    download = client.get(reverse("task_patch", args=[thread.pk]))
    assert (
        download["Content-Disposition"] == 'attachment; filename="img-srcx-onerroralert1-x.patch"'
    )


def test_markdown_loads_no_image_and_links_only_to_the_web():
    html = markdown("![a](https://a.test/i.png) [b](javascript:x) [c](/accounts/logout/)")
    assert "<img" not in html
    assert re.findall(r'href="(.*?)"', html) == ["https://a.test/i.png"]


def test_a_long_transcript_comes_in_pages_that_join_up(client, owner, start):
    thread = start()
    thread.refresh_from_db()
    for number in range(transcript.EVENTS_A_PAGE):
        named = {"key": str(number), "tool": "shell", "title": "ls"}
        record.add_events(
            thread, [CallStarted(**named), CallFinished(**named, outcome="ok", output="")]
        )
    record.add_events(thread, [CallStarted(key="last", tool="shell", title="ls")])
    client.force_login(owner)
    address, keys = thread.get_absolute_url(), []
    while address:
        page = client.get(address).text
        keys[:0] = re.findall(r'id="call-(\w+)"', page)
        address = "".join(re.findall(r'class="earlier" hx-get="(.*?)"', page))
    assert keys == [*map(str, range(transcript.EVENTS_A_PAGE)), "last"]


def test_the_list_takes_a_fixed_number_of_queries(
    client, owner, start, django_assert_max_num_queries, django_assert_num_queries
):
    start()
    client.force_login(owner)
    with django_assert_max_num_queries(20) as queries:
        client.get("/")
    for_one = len(queries)
    for _ in range(40):
        start()
    erase_thread(owner, start())
    with django_assert_num_queries(for_one):
        client.get("/")
