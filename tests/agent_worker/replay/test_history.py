from agent_worker.replay import history
from agent_worker.replay.trees import with_tests_of
from agent_worker.workspace.commits import Commits
from tests.support.evals import change, fix_add, merge_mul
from tests.support.git import git


def test_a_merge_is_one_change_with_the_messages_of_its_commits(origin):
    added, merged = fix_add(origin), merge_mul(origin)
    changes = history.read_changes(origin, merged, 2)
    assert [(each.commit, each.subject) for each in changes] == [
        (merged, "Merge branch 'GIVEAWAY-branch' into trunk"),
        (added, "Make add add"),
    ]
    assert changes[0].parent == added
    assert history.as_request(history.message_of(origin, merged, added)) == "Add mul(a, b)"
    assert history.as_request("Merge pull request 'Add mul' (#4) from fix into main") == "Add mul"


def test_only_the_ids_of_earlier_commits_stay_in_a_text(origin):
    later = fix_add(origin)
    parent = git(origin, "rev-parse", "before")
    text = f"{parent[:7]} 1000000 /commit/{later} v1-3-g{later[:9].upper()} {'ab' * 20}"
    assert history.without_later_ids(origin, text, parent) == (
        f"{parent[:7]} 1000000 /commit/[a commit] v1-3-[a commit] [a commit]"
    )


def test_only_this_repositorys_issues_count_as_closed():
    assert history.closed_numbers("Fixes: #3, closes other/repo#4, see #5, resolved GH-6") == [3, 6]


def test_nothing_that_decides_the_tests_survives_from_the_agents_tree(origin):
    change(origin, "Start", {"ci/run": "real", "Makefile": "real"})
    real = fix_add(origin)
    git(origin, "rm", "-qr", "tests")
    (origin / "tests").symlink_to("elsewhere")
    paths = ["ci/run", "Makefile", "a/conftest.py", "pytest.ini", "pytest.py", "calc.py", "new.py"]
    own = change(origin, "The agent's", dict.fromkeys(paths, "own"))
    commits = Commits(origin)
    tree = with_tests_of(commits, real, commits.tree_of(own), ["./ci/run --all"])
    assert set(commits.differences(real, tree)) == {"calc.py", "new.py"}
