import difflib
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from agent_worker.sandbox.guest.apply_patch import PatchError, parse, parse_chunks, update

AWKWARD = ["", " ", "a", "é\u2028", "@@", "-a", "+a", "*** End Patch", "*** Add File: b", "\x0c"]
SYNTAX = ["*** Update File: a", "*** Move to: b", "*** End of File", "@@ a", "@@ -1 +1", " a", "-"]
files = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=8)


def content(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def applied(lines, before):
    for section in parse("\n".join(["*** Begin Patch", *lines, "*** End Patch"])):
        before = update(before, parse_chunks(section.lines))
    return before


@given(files, files)
def test_a_patch_between_two_files_turns_one_into_the_other(old, new):
    changes = list(difflib.unified_diff(old, new, n=8, lineterm=""))[3:]
    assert applied(["*** Update File: a", *changes], content(old)) == content(new)


@given(st.lists(st.sampled_from(AWKWARD + SYNTAX), max_size=8), files)
def test_any_patch_is_refused_in_words_or_adds_only_its_own_lines(lines, old):
    with suppress(PatchError):
        result = applied(["*** Update File: a", *lines], content(old))
        added = [line[1:] for line in lines if line.startswith("+")]
        assert set(result.decode().split("\n")) <= {"", *old, *added}
