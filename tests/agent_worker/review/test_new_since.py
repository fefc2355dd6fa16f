from agent_worker.review.diff import Versions, new_since
from agent_worker.workspace.commits import Commits
from tests.support.git import commit, git


def test_what_was_not_read_is_given_whole_after_a_rename_or_once_it_is_text(origin):
    base = git(origin, "rev-parse", "HEAD")
    first = commit(origin, {"unread.py": "a = 1\n", "read.py": "b = 2\n", "wide.py": b"c\0"})
    git(origin, "mv", "unread.py", "moved.py")
    git(origin, "mv", "read.py", "known.py")
    second = commit(origin, {"wide.py": "c = 3\n"})

    versions = Versions(base, first), Versions(base, second)
    due = new_since(Commits(origin / ".git"), *versions, ["unread.py"])
    last_lines = {each.path: each.body.splitlines()[-1:] for each in due}
    assert last_lines == {"known.py": [], "moved.py": [b"+a = 1"], "wide.py": [b"+c = 3"]}
