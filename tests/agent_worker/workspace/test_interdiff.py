import random

from agent_worker.workspace.diff import split_patch
from agent_worker.workspace.interdiff import between
from tests.support.git import commit, git


def diffs(origin, *commits):
    return split_patch(git(origin, "diff", "--binary", "-M", *commits).encode() + b"\n")


def edited(text, dice):
    lines = text.split("\n")
    for _ in range(dice.randrange(4)):
        at = dice.randrange(len(lines) + 1)
        lines[at : at + dice.randrange(4)] = dice.choices(
            ["", "a", "b", "-- c"], k=dice.randrange(4)
        )
    return "\n".join(lines)


def test_git_turns_one_state_into_the_next_with_it(origin):
    dice = random.Random(1)
    base = {f"f{n}": "".join(f"{n} {at}\n" for at in range(n % 40)) for n in range(300)}
    first = {name: edited(text, dice) for name, text in base.items()}
    second = {name: edited(dice.choice([text, base[name]]), dice) for name, text in first.items()}
    for state in (base, first, second):
        commit(origin, state)
    found = between(diffs(origin, "@~2", "@~1"), diffs(origin, "@~2", "@"))
    assert {file.path for file in found} == {name for name in base if first[name] != second[name]}
    for file in found:
        states = first[file.path].split("\n"), second[file.path].split("\n")
        for line in (line for hunk in file.hunks() for line in hunk):
            for lines, number in zip(
                states, (line.source_line_no, line.target_line_no), strict=True
            ):
                assert number is None or lines[number - 1] == line.value.rstrip("\n")

    git(origin, "checkout", "-q", "@~1")
    patch = origin.parent / "turn.patch"
    patch.write_bytes(
        b"".join(f"--- a/{f.path}\n+++ b/{f.path}\n".encode() + f.body for f in found)
    )
    git(origin, "apply", "--unidiff-zero", str(patch))
    assert {name: (origin / name).read_text() for name in second} == second


def test_files_come_go_and_move_between_two_states(origin):
    commit(origin, {"back": "back\n", "moved": "moved\n" * 9})
    (origin / "back").unlink()
    commit(origin, {"brief": "brief\n", "moved": "moved\n" * 10, "a.bin": b"\0a", "b.bin": b"\0b"})
    (origin / "brief").unlink()
    (origin / "moved").rename(origin / "there")
    commit(origin, {"back": "back\n", "a.bin": b"\0c"})
    found = between(diffs(origin, "@~2", "@~1"), diffs(origin, "@~2", "@"))
    assert [(file.path, file.change, file.added, file.removed) for file in found] == [
        ("a.bin", "modified", 0, 0),
        ("back", "added", 1, 0),
        ("brief", "deleted", 0, 1),
        ("there", "renamed", 0, 0),
    ]
