from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_worker.sandbox.guest.apply_patch import apply, parse_chunks
from agent_worker.sandbox.guest.chunks import PatchError, update


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def patch(body):
    return apply(f"*** Begin Patch\n{body}\n*** End Patch")


@pytest.mark.parametrize(
    ("before", "chunks", "after"),
    [
        (b"a\nb\nc\n", " a\n-b\n+B", b"a\nB\nc\n"),
        (b"x\ndef f\nx\n", "@@ def f\n-x\n+y", b"x\ndef f\ny\n"),
        (b"def f\nx\n", "@@ def f\n def f\n-x\n+y", b"def f\ny\n"),
        (b"x\nm\nx\n", "@@\n-x\n+1\n\n@@\n-x\n+2", b"1\nm\n2\n"),
        (b"x\nx\n", "-x\n+y\n*** End of File", b"x\ny\n"),
        (b"a\n\nb\n", " a\n\n-b\n+c", b"a\n\nc\n"),
        (b"a\nb\n", "@@ a\n+z", b"a\nb\nz\n"),
        (b"a  \nb\n", " a\n b\n+c", b"a  \nb\nc\n"),
        (b"all:\n\tcc a\n", " all:\n-    cc a\n+    cc b\n+x:", b"all:\n\tcc b\nx:\n"),
        (b"def f():\n  a\n", "-a\n+if b:\n+  a\n+", b"def f():\n  if b:\n    a\n\n"),
        (b"a\n", "-    a\n+    b", b"b\n"),
        (b'{"v":1}', '-{"v":1}\n+{"v":2}', b'{"v":2}'),
        (b"a\rb\r", " a\n+c", b"a\rc\rb\r"),
        (b"a\r\nb", "-b", b"a"),
        (b"a", " a\n+", b"a\n"),
        (b"caf\xe9\na\n", "-a\n+b", b"caf\xe9\nb\n"),
        (b"# coding: utf8\n", "+\xe9", b"# coding: utf8\n\xc3\xa9\n"),
        (b" x\nx\n", "-x\n+y", b" x\ny\n"),
        ("\u201ca\u201d \u2013 b\n".encode(), '-"a" - b\n+c', b"c\n"),
        (b"\xef\xbb\xbfa\r\nb\r\n", "-a\n+A\n+A2", b"\xef\xbb\xbfA\r\nA2\r\nb\r\n"),
        (b"\xe9\x0c\r\na\nb\nc", "-a\n+A", b"\xe9\x0c\r\nA\nb\nc"),
        (b"a", " a\n+b", b"a\nb"),
        (b"", "+a", b"a\n"),
        (b"*** Add File: x\na\n", " *** Add File: x\n-a", b"*** Add File: x\n"),
    ],
)
def test_an_update_changes_its_lines_and_no_other_byte(before, chunks, after):
    Path("f").write_bytes(before)
    assert patch(f"*** Update File: f\n{chunks}")[0].startswith("M f")
    assert Path("f").read_bytes() == after


@given(st.lists(st.sampled_from([b"a\n", b"b \r\n", b"\xff\n", b"\n"])), st.integers(0, 9))
def test_the_bytes_around_a_removed_line_stay(lines, index):
    content = b"".join([*lines[:index], b"target\n", *lines[index:]])
    assert update(content, parse_chunks(["-target"])) == b"".join(lines)


def test_files_are_added_moved_and_deleted():
    Path("run").write_text("a\n")
    Path("run").chmod(0o755)
    Path("old").touch()
    report = patch(
        "*** Add File: deep/new\n+1\n*** Update File: run\n*** Move to: bin/run\n-a\n+b\n"
        "*** Delete File: old\n*** Update File: ./deep/new\n+2"
    )
    assert report == ["A deep/new", "M bin/run", "D old", "M ./deep/new"]
    assert sorted(map(str, Path().rglob("*"))) == ["bin", "bin/run", "deep", "deep/new"]
    assert Path("deep/new").read_text() == "1\n2\n"
    assert Path("bin/run").stat().st_mode & 0o777 == 0o755


def test_an_update_goes_through_a_link_and_a_deletion_does_not():
    Path("real").write_text("a\n")
    Path("link").symlink_to("real")
    patch("*** Update File: link\n-a\n+b\n*** Delete File: link")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("real", "b\n")]


def test_padding_a_heredoc_and_crlf_are_tolerated():
    apply("<<'EOF'\r\n *** Begin Patch \r\n *** Add File: f \r\n+a\r\n*** End Patch\r\nEOF\r\n")
    assert Path("f").read_bytes() == b"a\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("*** Update File: f\n-absent", "f: These lines were not found"),
        ("*** Update File: f\n@@\n-b\n@@\n-a", "not after the chunk before"),
        ("*** Update File: f\n@@ absent\n-a", "after '@@' was not found"),
        ("*** Update File: f\n@@ -1,2 +1,2 @@\n-a", "Line numbers"),
        ("*** Update File: f\n@@ a\n@@ b\n-a", "one '@@' line for each"),
        ("*** Update File: f\na", "must start with"),
        ("*** Update File: f", "no chunk"),
        ("*** Update File: gone\n-a", "no such file"),
        ("*** Delete File: .", "folder"),
        ("*** Add File: g\nbare", "must start with '\\+'"),
        ("*** Add File: f\n+a", "f: This file exists already"),
        ("*** Add File: first\n+y", "exists already"),
        ("*** Update File: first\n*** Move to: ./f", "f exists already"),
        ("*** Add File: f/g\n+a", "Not a directory"),
    ],
)
def test_a_faulty_patch_changes_nothing(body, words):
    Path("f").write_text("a\nb\n")
    with pytest.raises(PatchError, match=words):
        patch(f"*** Add File: first\n+x\n{body}")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("f", "a\nb\n")]


def test_a_file_can_become_a_folder():
    Path("a").touch()
    patch("*** Delete File: a\n*** Add File: a/b\n+x")
    assert Path("a/b").read_text() == "x\n"


def test_lines_that_went_to_the_end_despite_an_anchor_are_pointed_out():
    Path("f").write_text("a\nb\n")
    assert "went to the end" in patch("*** Update File: f\n@@ a\n+z")[0]


@pytest.mark.parametrize(
    ("before", "chunks", "words"),
    [
        (b"a\n\tb\n", " a\n b\n+c", "indentation"),
        (b"f {\n\ta\n}\n", "-    a\n+    if b {\n+        a", "are:\n\ta$"),
        (b"if a:\n    b\n        c\n", "    b\n        c\n+        d", "indentation"),
        ("café\na\n".encode("latin-1"), "-a\n+é", "not UTF-8"),
        ("café\n".encode("latin-1"), "-caf\ufffd\n+tea", "not UTF-8"),
        ("表\na\n".encode("shift_jis"), "+示", "not UTF-8"),
        (b"#!/bin/python\n# -*- coding: latin-1 -*-\n", "+é", "not UTF-8"),
        (b'<?xml version="1.0" encoding="ISO-8859-1"?>\n', "+é", "not UTF-8"),
        ("a\n".encode("utf-16"), "+b", "UTF-16"),
        ("a\n".encode("utf-16-be"), "-a\n+b", "UTF-16"),
    ],
)
def test_an_update_that_would_come_out_wrong_is_refused(before, chunks, words):
    Path("f").write_bytes(before)
    with pytest.raises(PatchError, match=words):
        patch(f"*** Update File: f\n{chunks}")
    assert Path("f").read_bytes() == before


@pytest.mark.parametrize(
    "chunks", ["-    return price * cuont", " def total():\n-    pass", "@@ def totals():\n-x"]
)
def test_a_failed_patch_shows_the_nearest_lines(chunks):
    filler = "".join(f"x{n} = {n}\n" for n in range(500))
    Path("f").write_text(f"{filler}def total():\n    return price * count\n{filler}")
    with pytest.raises(PatchError, match=r"Lines (499|500) to 50\d of the file are") as failure:
        patch(f"*** Update File: f\n{chunks}")
    assert "\ndef total():\n    return price * count\n" in str(failure.value)


def test_a_file_is_replaced_by_deleting_it_first():
    for name in "abc":
        Path(name).write_text(name)
    patch(
        "*** Delete File: a\n*** Add File: a\n+new\n"
        "*** Delete File: b\n*** Update File: c\n*** Move to: b"
    )
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a": "new\n", "b": "c"}


def test_a_move_keeps_any_bytes_and_a_link_stays_a_link():
    Path("wide").write_text("a", "utf-16")
    Path("link").symlink_to("elsewhere")
    patch("*** Update File: wide\n*** Move to: w\n*** Update File: link\n*** Move to: l")
    assert Path("w").read_text("utf-16") == "a"
    assert Path("l").readlink() == Path("elsewhere")
