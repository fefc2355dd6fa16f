import shutil

import pytest
from django.core.exceptions import PermissionDenied
from django.urls import reverse

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from tests.support.attempts import attempts_of
from tests.support.git import commit, git, make_repository
from tests.support.threads import error, finished
from webapp.accounts.models import Role, User
from webapp.environments.models import Environment
from webapp.repos.actions import attach_repository, detach_repository, limit_repository
from webapp.repos.models import Repository
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.actions.zdr import set_repository_zdr
from webapp.threads.live.reader import Access
from webapp.threads.models import Thread, visible_threads
from webapp.workers.upkeep.reclaim import reclaim
from webapp.workers.workspace.backend import get_backend

SCHEMA = "/opt/treadle/repositories/billing/tmp/schema.txt"


@pytest.fixture
def billing(tmp_path):
    return make_repository(tmp_path / "remotes" / "billing", {"tmp/schema.txt": "version 1\n"})


@pytest.fixture
def library(owner, team, billing):
    return attach_repository(owner, team, str(billing))


def test_the_agent_reads_the_same_commit_on_any_host_and_the_checks_do_not(
    model, owner, repository, library, billing, start, settings
):
    Environment.objects.create(repository=repository, checks=f"test ! -e {SCHEMA}")
    model.will([shell(f"cp {SCHEMA} seen; echo 2 > {SCHEMA}")], [say("Copied.")])
    thread = finished(start(references=[library, repository, library]))
    assert "Read-only file system" in model.outputs()[-1]
    assert (thread.checks, thread.repositories) == ("passed", [repository, library])
    assert b"+version 1" in thread.patch()
    told = f"/billing: {library.name} at commit {git(billing, 'rev-parse', 'HEAD')[:12]}"
    assert told in "".join(model.texts("developer"))

    reclaim(get_backend(), 10**12)
    assert len(list(settings.CONFIG.home.glob("mirrors/*.files-*/tmp/schema.txt"))) == 1
    (billing / "tmp/schema.txt").write_text("version 2\n")
    git(billing, "commit", "-qam", "Rewritten", "--amend")
    git(billing, "reflog", "expire", "--expire=now", "--all")
    git(billing, "gc", "-q", "--prune=now")
    for folder in (settings.CONFIG.home / "mirrors").glob(f"{library.pk}.*"):
        shutil.rmtree(folder)
    fork = fork_thread(owner, thread, thread.turns.first().last_event)
    model.will([shell(f"cat {SCHEMA}")], [say("Read.")])
    actions.send_message(owner, fork, "Again")
    finished(fork)
    assert "version 1" in model.outputs()[-1]

    detach_repository(owner, library)
    model.will([shell(f"cat {SCHEMA}")], [say("Gone.")])
    actions.send_message(owner, fork, "Again")
    finished(fork)
    assert "No such file" in model.outputs()[-1]
    instructions = [each for each in model.texts("developer") if "<developer_instr" in each]
    assert [told in each for each in instructions] == [True, False]


def test_attempts_read_one_commit(model, provider, library, billing, start):
    first, second = attempts_of(start(references=[library], rivals=[provider.models.first()]))
    model.will([say("Nothing to do.")], [shell(f"cat {SCHEMA}")], [say("Read.")])
    finished(first)
    commit(billing, {"tmp/schema.txt": "version 2\n"})
    finished(second)
    assert "version 1" in model.outputs()[-1]


def test_a_repository_that_cannot_be_fetched_is_named(library, billing, start):
    thread = start(references=[library])
    shutil.rmtree(billing)
    assert f"also reads {library.name}, which could not be fetched" in error(finished(thread))


def test_only_those_who_may_see_every_repository_see_the_task(
    client, team, owner, member, viewer, library, start
):
    bot = User.objects.create_user("bot@example.test", is_bot=True)
    team.memberships.create(user=bot, role=Role.MEMBER)
    plain, thread = start("A plain one"), start("A private matter", references=[library])
    assert all(visible_threads(each).count() == 2 for each in (member, bot))

    limit_repository(owner, library, limited=True, members=[viewer])
    assert thread.is_limited
    assert all(visible_threads(each).count() == 2 for each in (owner, viewer))
    for user in (member, bot):
        assert list(visible_threads(user)) == [plain]
        with pytest.raises(PermissionDenied, match="reads another repository"):
            actions.send_message(user, thread, "Quote it")
    client.force_login(member)
    assert client.get(thread.get_absolute_url()).status_code == 404
    assert b"private" not in client.get("/").content
    access = Access(member, client.session.session_key)
    assert (access.allows(plain), access.allows(thread)) == (True, False)
    erase_thread(owner, thread)
    assert list(visible_threads(member)) == [plain]


def test_a_task_cannot_be_given_what_its_starter_may_not_read(
    client, owner, member, outsider, repository, provider, library, start
):
    theirs = Repository.objects.create(team=outsider.memberships.get().team, url="/x", ready=True)
    theirs.team.memberships.create(user=owner, role=Role.MEMBER)
    with pytest.raises(TreadleError, match="another team"):
        start(references=[theirs])
    limit_repository(owner, library, limited=True, members=[])
    with pytest.raises(PermissionDenied):
        actions.start_thread(
            member, repository, provider.models.first(), "Do it", references=[library]
        )
    body = {"repository": repository.pk, "prompt": "Do it", "references": [library.pk]}
    assert "no repository" in str(Api(member).refused("POST", "tasks", **body))
    form = body | {"model": provider.models.first().pk, "mode": "plan", "policy": "never"}
    client.force_login(member)
    assert client.post(reverse("task_start"), form).status_code == 422
    assert not Thread.objects.exists()

    client.force_login(owner)
    client.post(reverse("task_start"), form)
    assert Thread.objects.get().repositories == [repository, library]
    (shown,) = Api(owner).ok("POST", "tasks", **body)["references"]
    assert shown["repository"]["name"] == library.name


def test_the_strictest_retention_wins_now_and_later(owner, provider, library, start):
    plain, earlier = start(), start(references=[library])
    set_repository_zdr(owner, library, True)
    with pytest.raises(TreadleError, match="not approved"):
        start(references=[library])
    provider.zdr_approved = True
    provider.save()
    later = start(references=[library])
    assert set(Thread.objects.filter(zdr=True)) == {earlier, later}
    assert not Thread.objects.get(pk=plain.pk).zdr


def test_the_command_line_names_them(install, model, origin, billing):
    install.use_model(model)
    model.will([shell(f"cat {SCHEMA}")], [say("Read.")])
    ran = install.run("run", "--repo", origin, "--reference", billing, "Read it")
    assert ran.returncode == 0, ran.stderr
    assert "version 1" in model.outputs()[-1]
