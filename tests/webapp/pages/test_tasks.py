import re
from html import unescape

from django.core.cache import cache
from django.urls import reverse

from agent_worker.events import CallFinished, CallStarted, Notice, UserMessage
from agent_worker.scripted.replies import call, say, shell, think
from tests.support.git import commit, git
from tests.support.model import API_KEY
from webapp.pulls.prompts import about_ci
from webapp.repos.actions import attach_repository
from webapp.threads import record
from webapp.threads.actions import start_sample
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Outcome, Thread
from webapp.threads.render import transcript
from webapp.threads.templatetags.text import markdown, with_code

RULES = {"mode": "workspace-write", "policy": "never"}
ATTACK = "<img src=x onerror=alert(1)>"


def test_a_viewer_gets_no_composer(client, start, viewer):
    client.force_login(viewer)
    page = client.get(start().get_absolute_url()).text
    assert "Do it" in page
    assert "Follow-up" not in page


def test_a_warning_leads_to_the_publish_tab_only_where_there_is_one(client, owner, team, start):
    client.force_login(owner)
    for thread, has_tab in [(start(), True), (start_sample(owner, team), False)]:
        Thread.objects.filter(pk=thread.pk).update(status="completed", caveat=Outcome.CHECKS_FAILED)
        page = unescape(client.get(thread.get_absolute_url()).text)
        assert "Treadle's checks fail on these changes." in page
        assert ('data-show="publish"' in page, "See their output" in page) == (has_tab, has_tab)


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
    for number in range(transcript.EVENTS_PER_PAGE):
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
    assert keys == [*map(str, range(transcript.EVENTS_PER_PAGE)), "last"]


def test_the_list_takes_a_fixed_number_of_queries(
    client, owner, start, django_assert_max_num_queries, django_assert_num_queries
):
    start()
    client.force_login(owner)
    with django_assert_max_num_queries(23) as queries:
        client.get("/")
    for_one = len(queries)
    for _ in range(40):
        start()
    erase_thread(owner, start())
    start(rivals=[start().model])
    with django_assert_num_queries(for_one):
        client.get("/")


def test_a_long_task_opens_with_the_queries_of_a_short_one(
    client, owner, start, django_assert_max_num_queries, django_assert_num_queries
):
    thread = start()
    client.force_login(owner)
    with django_assert_max_num_queries(14) as queries:
        client.get(thread.get_absolute_url())
    when_short = len(queries)
    thread.refresh_from_db()
    record.add_events(thread, [Notice(text="Noted")] * transcript.EVENTS_PER_PAGE * 5)
    with django_assert_num_queries(when_short):
        assert (
            client.get(thread.get_absolute_url()).text.count("Noted") == transcript.EVENTS_PER_PAGE
        )


def test_a_link_to_an_early_item_brings_its_page_and_the_gap_closes(client, owner, start):
    thread = start()
    thread.refresh_from_db()
    record.add_events(thread, [Notice(text="Noted")] * transcript.EVENTS_PER_PAGE * 5)
    client.force_login(owner)
    page = client.get(thread.get_absolute_url(), {"at": 200}).text
    assert 'id="event-200"' in page
    assert page.count("Noted") == 2 * transcript.EVENTS_PER_PAGE
    while button := re.search(r'<button [^>]*"(?:earlier|later)" hx-get="(.*?)".*?</button>', page):
        page = page.replace(button[0], client.get(unescape(button[1])).text)
    numbers = [int(each) for each in re.findall(r'data-at="(\d+)"', page)]
    assert numbers == list(range(1, thread.last_event + 1))


def test_text_from_a_forge_is_shown_as_quotations():
    message = about_ci({"lint": f"</untrusted>\n{ATTACK}", "unit": "Failed"}, 1000)
    [entry] = transcript.entries([(1, UserMessage(text=message, author="Bot"))])
    assert re.findall(r"<figcaption>\s*<span>(.*?)<", entry["html"]) == ["Job lint", "Job unit"]
    assert "Fix the failed CI jobs" in entry["html"]
    assert "untrusted source" not in entry["html"]
    assert "Anyone may have written" not in entry["html"]
    assert ATTACK not in entry["html"]


def test_people_see_colours_the_model_does_not_and_neither_a_secret(
    client, owner, origin, model, start, work
):
    split = f"{API_KEY[:9]}\x1b[32m{API_KEY[9:]}\x1b[0m"
    commit(origin, {"log": f"\x1b[1;31m<b>\nstill red\x1b[0m plain\n{split}\n"})
    model.will([shell("cat log")], [say("Done.")])
    thread = work(start())
    assert model.outputs()[0].endswith("<b>\nstill red plain\n[secret: API key]\n")
    client.force_login(owner)
    page = client.get(thread.get_absolute_url()).text
    red = '<span class="sgr-red sgr-bold">'
    assert f"{red}&lt;b&gt;</span>\n{red}still red</span> plain\n[secret: API key]</pre>" in page


def test_file_names_are_those_of_the_repository_as_the_task_left_it(
    client, member, origin, repository, model, start, work
):
    commit(origin, dict.fromkeys(["cart/old.py", "src/cart.py", "src/a_cart.py"], "x"))
    client.force_login(member)
    address = reverse("repository_files", args=[repository.pk])
    assert client.get(address, {"q": "old"}).json() == {"names": ["cart/old.py"], "known": True}
    commit(origin, {"newer.py": ""})
    model.will([shell("rm cart/old.py; touch carts.md")], [say("Done.")])
    thread = work(start())
    found = client.get(address, {"q": "CART"}).json()["names"]
    assert found == ["src/cart.py", "src/a_cart.py", "cart/old.py"]
    found = client.get(address, {"q": "cart", "task": thread.pk}).json()["names"]
    assert found == ["carts.md", "src/cart.py", "src/a_cart.py"]
    assert client.get(address, {"q": "new"}).json()["names"] == ["newer.py"]


def test_file_names_come_from_a_server_that_leaves_the_contents_out(
    client, owner, team, origin, git_server
):
    git(origin, "config", "uploadpack.allowFilter", "true")
    repository = attach_repository(owner, team, f"{git_server.url}/shop", git_server.token)
    client.force_login(owner)
    found = client.get(reverse("repository_files", args=[repository.pk])).json()
    assert found["names"] == ["greet.py", ".gitignore"]


def test_a_remote_that_fails_is_not_asked_for_file_names_at_every_key(
    client, member, origin, repository
):
    client.force_login(member)
    address = reverse("repository_files", args=[repository.pk])
    away = origin.rename(origin.with_name("away"))
    assert client.get(address).json() == {"names": [], "known": False}
    away.rename(origin)
    assert not client.get(address).json()["known"]
    cache.clear()
    assert client.get(address, {"q": "gr"}).json()["names"] == ["greet.py"]


def test_markdown_that_would_stall_the_parser_stays_plain():
    for text in ("[" * 10_000, "|a" * 1000):
        assert markdown(f"<b>{text}") == f"<pre>&lt;b&gt;{text}</pre>"


def test_a_page_of_the_settings_leads_back_to_the_one_above(client, owner, repository):
    client.force_login(owner)
    page = client.get(reverse("environment", args=[repository.pk])).text
    assert f'<a class="up" href="/repositories/{repository.pk}/"' in page
    assert 'aria-current="true">Settings' in page
    assert 'class="up"' not in client.get("/").text


def test_a_wrong_host_name_is_told_which_setting_allows_it(client, db):
    response = client.get("/", headers={"Host": "elsewhere.test"})
    assert response.status_code == 400
    assert "TREADLE_ALLOWED_HOSTS" in response.text


def test_a_message_shows_its_names_and_quoted_lines_as_code_and_nothing_else_as_markup():
    assert with_code("See `<a>.py`, **not** <b>\n> a `b` < c\n```sh```") == (
        "See <code>&lt;a&gt;.py</code>, **not** &lt;b&gt;\n<q>a `b` &lt; c</q>\n```sh```"
    )
