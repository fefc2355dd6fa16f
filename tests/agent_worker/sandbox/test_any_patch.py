import difflib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_worker.sandbox.guest.apply_patch import parse, parse_chunks
from agent_worker.sandbox.guest.chunks import PatchError, update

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


@given(
    files, files, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]), st.booleans()
)
def test_a_file_keeps_its_line_endings_its_mark_and_its_last_byte(old, new, newline, bom, ended):
    def saved(lines):
        return (bom + newline.join(lines) + (newline if ended else "")).encode()

    old, new = ["first", *old, "old end"], ["first", *new, "new end"]
    changes = list(difflib.unified_diff(old, new, n=10, lineterm=""))[3:]
    assert applied(["*** Update File: a", *changes], saved(old)) == saved(new)


steps = st.sampled_from(["\t", "  ", "    "])


@given(st.lists(st.integers(-2, 1), min_size=2, max_size=8), steps, steps, st.data())
def test_a_chunk_that_is_indented_otherwise_follows_the_file_or_is_refused(moves, real, used, data):
    depths = [0, 1, 2]
    for move in moves:
        depths.append(max(depths[-1] + move, 0))
    new = data.draw(st.integers(3, len(depths) - 1))
    shown = range(data.draw(st.integers(0, new - 1)), len(depths))
    margin = data.draw(st.integers(0, min(depths[n] for n in shown)))
    chunk = [f"{'+' if n == new else ' '}{used * (depths[n] - margin)}line {n}" for n in shown]
    after = [f"{real * depth}line {n}" for n, depth in enumerate(depths)]
    try:
        result = applied(["*** Update File: a", *chunk], content(after[:new] + after[new + 1 :]))
    except PatchError as error:
        result = str(error)
    if depths[new] in [depths[n] for n in shown if n != new]:
        assert result == content(after)
    elif real == used or any(depths[n] > margin for n in shown if n != new):
        assert result == content(after) or "indentation" in result


@given(
    st.sampled_from(["utf-8", "cp1252", "shift_jis", "utf-16", "utf-16-le", "utf-32"]),
    st.text("ab §°", max_size=5),
)
def test_a_file_stays_in_its_encoding_or_the_patch_is_refused(encoding, added):
    lines, before = ["*** Update File: a", " a", f"+{added}"], "§ 1\na\n".encode(encoding)
    if encoding == "utf-8" or (added.isascii() and not encoding.startswith("utf")):
        assert applied(lines, before).decode(encoding) == f"§ 1\na\n{added}\n"
    else:
        with pytest.raises(PatchError, match="UTF-8"):
            applied(lines, before)


@given(st.lists(st.sampled_from(AWKWARD + SYNTAX), max_size=8), files)
def test_any_patch_is_refused_in_words_or_adds_only_its_own_lines(lines, old):
    with suppress(PatchError):
        result = applied(["*** Update File: a", *lines], content(old))
        added = [line[1:] for line in lines if line.startswith("+")]
        assert set(result.decode().split("\n")) <= {"", *old, *added}
