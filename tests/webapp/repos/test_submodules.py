import pytest

from agent_worker.scripted.replies import say, shell
from tests.support.git import commit, git, make_repository
from tests.support.servers import GitServer
from tests.support.submodules import head, pin
from tests.support.threads import events
from webapp.repos.actions import attach_repository


@pytest.fixture
def library(origin):
    return make_repository(origin.parent / "library", {"lib.txt": "pinned\n"})


@pytest.fixture
def over_https(owner, team, git_server):
    return attach_repository(owner, team, f"{git_server.url}/shop", git_server.token)


def test_private_submodules_arrive_recursively_at_their_pins(
    origin, library, over_https, git_server, check_out
):
    inner = make_repository(origin.parent / "inner", {"deep.txt": "deep\n"})
    pin(library, "in ner", "git@127.0.0.1:inner", head(inner))
    pin(origin, "vendor/é", "../library", head(library))
    commit(library, {"lib.txt": "newer\n"})
    box = check_out(over_https)
    assert box.bash("cd vendor/é; cat lib.txt 'in ner/deep.txt'") == "pinned\ndeep\n"
    assert box.bash("git submodule update -q --init --recursive; git status --porcelain") == ""
    assert box.bash(f"grep -rl {git_server.token} . || true") == ""
    assert (box.changed(), box.unrecorded()) == ({}, "")


def test_a_commit_on_no_branch_is_fetched(origin, library, repository, check_out):
    pin(origin, "lib", library, commit(library, {"lib.txt": "proposed\n"}))
    git(library, "update-ref", "refs/pull/1/head", "HEAD")
    git(library, "reset", "-q", "--hard", "HEAD~")
    assert check_out(repository).bash("cat lib/lib.txt") == "proposed\n"


def test_those_out_of_reach_are_named_and_the_task_goes_on(
    origin, library, repository, settings, model, start, work
):
    pin(origin, "good", "../library", head(library))
    pin(origin, "gone", "../nowhere", head(library))
    pin(origin, "unpushed", "../library", "1" * 40)
    pin(origin, "ours", settings.CONFIG.home / "mirrors/1.git", head(library))
    model.will([shell("cat good/lib.txt")], [say("Done.")])
    [notice] = events(work(start()), "notice")
    assert "pinned" in model.outputs()[0]
    assert "gone. There is no git repository" in notice.text
    assert f"unpushed. {library} lacks the commit" in notice.text
    assert "ours. Its address lies in Treadle's own" in notice.text
    assert notice.text in model.texts("developer")[-1]


def test_another_origin_is_guarded_and_gets_only_its_own_credential(
    owner, team, origin, library, over_https, tmp_path, check_out, list_as_private
):
    with GitServer(origin.parent, "other-token", tmp_path / "server.pem") as other:
        pin(origin, "lib", f"{other.url}/library", head(library))
        assert "private address" in check_out(over_https).notes
        list_as_private(other.url)
        assert "asks for a sign-in" in check_out(over_https).notes
        attach_repository(owner, team, f"{other.url}/library", other.token)
        assert check_out(over_https).bash("cat lib/lib.txt") == "pinned\n"
        assert set(other.passwords) == {other.token}


def test_a_local_repository_lends_its_own_checkout(origin, library, repository, check_out):
    git(origin, "clone", "-q", str(library), "lib")
    pin(origin, "lib", "../moved-away", head(library))
    assert check_out(repository).bash("cat lib/lib.txt") == "pinned\n"


@pytest.mark.parametrize(
    "change", ["echo x >> lib.txt", "touch new; git add .; git commit -qm Mine", "rm -rf .git"]
)
def test_changes_inside_a_submodule_are_named(origin, library, repository, check_out, change):
    pin(origin, "lib", library, head(library))
    box = check_out(repository)
    box.bash(f"cd lib; {change}")
    assert "nor a checkpoint: lib." in box.unrecorded()


def test_a_restore_keeps_a_moved_pin_only_if_the_remote_has_it(
    origin, library, repository, check_out
):
    pin(origin, "lib", library, commit(library, {"lib.txt": "second\n"}))
    box = check_out(repository)
    box.bash("git -C lib checkout -q HEAD~; git config -f .gitmodules submodule.lib.url ../other")
    again = check_out(repository, box.saved())
    assert again.bash("cat lib/lib.txt") == "pinned\n"
    assert again.patch() == box.patch()
    box.bash("git -C lib commit -qm Mine --allow-empty")
    assert "back at their pin: lib." in check_out(repository, box.saved()).notes
