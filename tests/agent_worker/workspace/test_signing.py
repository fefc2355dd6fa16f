from agent_worker.workspace.commits import Author, Commits, Entry
from agent_worker.workspace.signing import authored, is_signed, message_of
from agent_worker.workspace.trees import top_entries
from tests.support.git import commit, git, make_repository
from webapp.lib.ssh_keys import new_key_pair


def test_signing_keeps_a_merge_as_it_is_and_gives_every_worker_the_same_commit(tmp_path):
    folder = make_repository(tmp_path / "shop", {"a": "1"})
    parents = [git(folder, "rev-parse", "HEAD"), commit(folder, {"dir/é\tb": "2"})]
    commits, author, (key, _) = Commits(folder), Author("bot[bot]", "1@x.test"), new_key_pair()
    tree = commits.replacing(commits.tree_of(parents[1]), {"lib": Entry("160000", "1" * 40)})
    made = commits.commit(tree, parents, "Merge\n\nauthor x <y> 1 +0000\ngpgsig no\n")
    signed = authored(commits, made, author, key)
    assert (commits.tree_of(signed), commits.parents(signed)) == (tree, parents)
    assert message_of(commits.raw(signed)) == message_of(commits.raw(made))
    assert (is_signed(commits.raw(made)), is_signed(commits.raw(signed))) == (False, True)
    assert authored(commits, signed, author, key) == signed
    assert authored(commits, signed, author) == authored(commits, made, author)
    pin = {"mode": "160000", "type": "commit", "sha": "1" * 40, "path": "lib"}
    assert top_entries(folder, tree)[-1] == pin
