import html
import re

from markdown_it import MarkdownIt

from agent_worker.environment.checks import CheckResult
from agent_worker.proof.model import HEADINGS, ListedTest, Proof, Row
from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from tests.support.forge import change
from tests.support.proofs import CALC, CHECK, FIXED, TESTS, coin, names, suite, writing
from tests.support.threads import events, finished
from webapp.api import present
from webapp.cli.proof import print_proof
from webapp.cli.results import exit_code, summary
from webapp.environments.models import Environment
from webapp.pulls.actions import run_checks
from webapp.pulls.models import RESULTS, Commit, Workflow
from webapp.pulls.wording import checks_section
from webapp.repos.models import Repository
from webapp.threads.actions.erasing import erase_thread


def test_a_fix_on_a_red_base_is_proved_everywhere_and_is_no_draft(
    shop, gitea, owner, model, settle, settings, client, capsys
):
    with coin(settings) as (host, toss):
        old = suite(**TESTS, coin=toss, deleted="assert calc")
        gitea.add_files(shop.maintainer, shop.name, {"calc.py": CALC, "test_calc.py": old})
        Environment.objects.create(
            repository=shop.repository, checks=CHECK, agent_network="list", agent_hosts=[host]
        )
        new = suite(**TESTS, coin=toss, zero="assert calc.add(0, 2) == 2", idle="calc.add(1, 1)")
        breaks = writing({"calc.py": FIXED.replace("a * b", "a")})
        mends = writing({"calc.py": FIXED, "test_calc.py": new, "flaky": "", "tox.ini": ""})
        model.will([shell(breaks)], [say("Fixed.")], *change(mends))
        shop.label(shop.issue())
        settle()
    thread = settle()

    told = model.requests[2]["input"][-1]["content"][0]["text"]
    to_fix = told.partition("tests to fix")[2].partition("</untrusted>")[0]
    assert "test_mul (passed before your change)" in to_fix
    assert "test_div" not in to_fix
    first, commit = thread.commits.order_by("pk")
    assert first.proof.headline == "1 fixed, 1 broken, 1 already failing, of 5"
    assert names(commit.proof) == {
        "Fixed": ["add"],
        "New, and proves the change": ["zero"],
        "New, and proves nothing": ["idle"],
        "Removed, skipped or edited": ["deleted"],
        "Already failing": ["div"],
        "Flaky": ["coin"],
    }
    line = commit.proof.headline
    assert line == (
        "1 fixed, 1 new test fails without this change, 1 new test proves nothing, 0 broken, "
        "1 removed, skipped or edited, 1 already failing, 1 flaky, of 6; test configuration changed"
    )

    (pull,) = shop.pulls()
    assert (pull["title"], thread.outcome) == ("Greet the world", "base_red")
    assert f"**{line}**" in pull["body"]
    assert "deleted</code> (removed)" in pull["body"]
    assert "which tests run, and how:**\n\n- <code>tox.ini</code>" in pull["body"]
    assert "No new failures" in shop.bot_comments(1)[0]
    (status,) = shop.call("GET", f"commits/{commit.sha}/statuses")
    assert (status["context"], status["status"]) == ("treadle/proof", "success")
    assert status["description"] == (
        "1 fixed, 1 new proves it, 1 new proves nothing, 0 broken, 1 altered, 1 already failing, "
        "1 flaky, of 6; test config changed"
    )

    task = present.task(thread)
    assert str(task.seen).endswith(f"checks fail as on the base. Tests: {line}.")
    shown = Api(owner).get(f"tasks/{thread.pk}")["checks"]
    assert (shown, exit_code(task)) == (summary(task)["checks"], 3)
    assert (shown["outcome"], shown["proof"]["headline"]) == ("base_red", line)
    assert Api(owner).get(f"tasks/{thread.pk}/publication")["checks"]["proof"] == shown["proof"]
    print_proof(task.checks.proof)
    assert re.search(r"Flaky: 1\n  \S+test_coin\n", capsys.readouterr().err)
    client.force_login(owner)
    page = client.get(f"/tasks/{thread.pk}/publication/").text
    assert all(text in page for text in (line, "test_idle</code>", "<code>tox.ini</code>"))

    erase_thread(owner, thread)
    assert not Commit.objects.exclude(sealed_proof=b"").exists()
    assert not thread.base_runs.exists()


def test_the_status_needs_no_right_and_is_never_taken_for_ci(hub, github, owner, model, settle):
    repository = Repository.objects.get()
    Environment.objects.create(repository=repository, checks="false", check_rounds=0)
    Workflow.objects.update_or_create(repository=repository, defaults={"ci_fixes": 3})
    github.withheld.add("/repos/{owner}/{repo}/statuses/{sha}")
    model.will(*change("touch new"))
    settle()
    settle()
    thread = settle()
    assert (len(hub.pulls()), thread.publications.get().problem) == (1, "")
    refusals = [each for each in events(thread, "notice") if "commit status" in each.text]
    assert len(refusals) == 1

    github.withheld.clear()
    run_checks(owner, thread)
    finished(thread)
    settle()
    thread = settle()
    (status,) = github.repos[hub.name].statuses.values()
    assert status["state"] == "failure"
    assert status["description"] == "1 check failed; no results test by test"
    assert [code for _, path, code in github.requests if "/statuses/" in path] == [403, 201]
    assert (thread.publications.get().ci, thread.turns.requests().count()) == ([], 1)


def test_names_stay_text_in_a_bounded_body_and_an_old_commit_still_shows(start):
    thread = start()
    result = CheckResult(command="pytest", outcome="failed", exit_code=1, tail="x" * 6000)
    commit = Commit(thread=thread, sealed_results=thread.key.seal(RESULTS.dump_json([result] * 9)))
    assert "exit 1" in checks_section(commit)

    name = "@ann fixes #3 </code><img src=x> [a](b) https://x.test www.x.test `*$1$ <!--\n# big"
    row = Row(count=5000, tests=[ListedTest(name=name * 3, check="pytest")] * 200)
    proof = Proof(**dict.fromkeys(HEADINGS, row), runner_config=[name] * 500, notes=[name] * 50)
    commit.sealed_proof = thread.key.seal(proof.model_dump_json())
    body = checks_section(commit)
    rendered = MarkdownIt().render(body)
    assert len(body) < 30_000
    assert (rendered.count("@\u2060ann") > 30, "and 4998 more" in rendered) == (True, True)
    assert not re.search(r"<(img|a|em|h1|!--)", rendered)
    assert not re.search(r"@\w|#\d|://|www\.", html.unescape(rendered))
