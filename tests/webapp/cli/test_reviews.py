import json

import pytest

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say
from tests.support.api import Api
from tests.support.code_review import BROKEN, CLEAN, PRICES, report
from tests.support.git import commit, git
from tests.support.threads import finished
from webapp.cli.reviews import current_branch
from webapp.operations.backup import back_up
from webapp.providers.models import Provider
from webapp.repos.actions import attach_repository
from webapp.repos.source import Source
from webapp.threads.models import Thread


@pytest.fixture
def checkout(origin, tmp_path):
    """A clone with an unpushed commit that breaks the project."""
    commit(origin, {"prices.py": PRICES})
    git(origin, "clone", "-q", ".", str(folder := tmp_path / "clone"))
    git(folder, "checkout", "-qb", "work")
    commit(folder, {"prices.py": BROKEN})
    return folder


def test_a_checkouts_branch_is_reviewed_with_exit_codes_for_scripts(install, model, checkout):
    install.use_model(model)
    model.will([report(command="! grep -q 1: prices.py")], [say("One price is lost.")])
    ran = install.run("review", cwd=checkout)
    assert ran.returncode == 5, ran.stderr
    assert "prices.py:2: Blocking: The first price is dropped" in ran.stdout
    assert "1 blocking finding (1 shown by a reproduction)" in ran.stderr

    commit(checkout, {"prices.py": f"# Sums.\n{PRICES}"})
    model.will(CLEAN)
    ran = install.run("review", "--json", cwd=checkout)
    assert ran.returncode == 0, ran.stderr
    review = json.loads(ran.stdout)["review"]
    assert (review["state"], review["resolved"]) == ("complete", [1])


def test_a_server_reviews_unpushed_commits_and_keeps_them_out_of_its_mirror(
    checkout, repository, provider, model, owner, monkeypatch
):
    monkeypatch.chdir(checkout)
    with pytest.raises(TreadleError, match="has no branch 'nowhere'"):
        current_branch("nowhere")
    with pytest.raises(TreadleError, match="nothing to review"):
        current_branch("work")
    branch, api = current_branch("origin/trunk"), Api(owner)
    assert "Give either" in api.refused("POST", "reviews", repository=repository.pk)
    assert "not the address" in api.refused("POST", "reviews", url="prices.py")

    model.will([report()], [say("One price is lost.")])
    task = api.post("reviews", repository=repository.pk, branch=branch.model_dump())
    finished(Thread.objects.get(pk=task["id"]))
    task = api.get(f"tasks/{task['id']}")
    assert (task["outcome"], task["review"]["findings"][0]["start_line"]) == ("findings", 2)
    assert not Source(repository).mirror.has(branch.head)


def test_a_restored_review_goes_on_and_one_with_zdr_is_not_restored(
    checkout, install, team, provider, model, owner, monkeypatch, tmp_path
):
    def reviewed(name, **more):
        model.will([report(command="! grep -q 1: prices.py")], [say("One price is lost.")])
        branch = current_branch("").model_dump() | {"name": name}
        task = api.post("reviews", repository=repository.pk, branch=branch, **more)
        finished(Thread.objects.get(pk=task["id"]))
        return api.get(f"tasks/{task['id']}")

    Provider.objects.update(zdr_approved=True)
    api, repository = Api(owner), attach_repository(owner, team, str(checkout))
    with monkeypatch.context() as patch:
        patch.chdir(checkout)
        kept, _ = reviewed("work"), reviewed("secret", zdr=True)
    back_up(tmp_path / "backup.zip", with_key=True)
    restored = install.run("restore", str(tmp_path / "backup.zip"))
    assert "Tasks: 1. Erased since, or with zero data retention: 1." in restored.stdout
    assert json.loads(install.run("wait", kept["id"], "--json").stdout)["review"] == kept["review"]

    commit(checkout, {"prices.py": f"# Sums.\n{PRICES}"})
    model.will(CLEAN)
    ran = install.run("review", "--json", cwd=checkout)
    assert ran.returncode == 0, ran.stderr
    review = json.loads(ran.stdout)["review"]
    assert (review["task"], review["resolved"]) == (kept["id"], [1])
    assert review["since"] == kept["review"]["head"]
