import pytest

from agent_worker.sandbox.guest.chunks import PatchError
from agent_worker.sandbox.guest.edit_file import apply, replace, rewrite

BOM = "\ufeff".encode()


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a = 1\nb = 2", "2", r"\1", b"a = 1\nb = \\1"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"a\rb\r", "a\n", "x\ny\n", b"x\ry\rb\r"),
        (b"a\r\nb\nc\nd\n", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\nd\n"),
        (BOM + b"a\n", "\ufeffa", "b", BOM + b"b\n"),
        (b"caf\xe9\nx = 1\n", "1", "2", b"caf\xe9\nx = 2\n"),
        (b"if a:\n\tb\n\tc\n", "    b\n    c\n", "    b\n    d\n", b"if a:\n\tb\n\td\n"),
        ("say \u201chi\u201d\n".encode(), 'say "hi"', "bye", b"bye\n"),
        (b"a\xc2\xa0b  \nx\n", "a b\nx", "a b\ny", b"a\xc2\xa0b  \ny\n"),
        (b"}\r\n}\nx\n", "}\n}\nx", "}\n}\ny", b"}\r\n}\ny\n"),
    ],
)
def test_a_replacement_keeps_the_files_style_and_every_other_byte(before, old, new, after):
    assert replace(before, old, new) == after


@pytest.mark.parametrize(
    ("before", "old", "new", "problem"),
    [
        (b"x\nx\n", "x", "y", "more than once"),
        (b"a", "\ufeff", "b", "byte order mark"),
        (b"aaa\n", "aa", "b", "more than once"),
        (b"\tx\n\t\tx\n", "  x", "y", "several places"),
        (b"one\ntotal = 1\n", "totol = 1", "y", "(?s)not in the file.*total = 1"),
        (b"caf\xe9\nx\n", "x", "\u00e9", "not UTF-8"),
        ("x\n".encode("utf-16"), "x", "y", "UTF-16"),
        ("\u30a2\n".encode("shift_jis"), "A", "B", "inside a character"),
    ],
)
def test_a_replacement_that_could_do_harm_is_refused(before, old, new, problem):
    with pytest.raises(PatchError, match=problem):
        replace(before, old, new)


def test_every_match_is_replaced_on_request():
    assert replace(b"x x\nx\n", "x", "y", everywhere=True) == b"y y\ny\n"


def test_a_file_that_is_written_again_keeps_its_line_endings_and_encoding():
    assert rewrite(BOM + b"a\r\n", "b\nc\n") == BOM + b"b\r\nc\r\n"
    assert rewrite(b"a\r\nb\nc\n", "a\nB\nc") == b"a\r\nB\nc\n"
    assert rewrite(b"a\rb\r", "a\rc\r") == b"a\rc\r"
    assert rewrite(b"a", "b\n") == b"b"
    with pytest.raises(PatchError, match="control characters"):
        rewrite(b"\x1b[31mred\n", "red\ngreen\n")
    with pytest.raises(PatchError, match="not UTF-8"):
        rewrite(b"caf\xe9\n", "caf\u00e9s\n")


def test_an_edit_that_changes_no_byte_is_not_reported_as_a_change(tmp_path):
    (tmp_path / "a").write_bytes(b"a\r\n")
    with pytest.raises(PatchError, match="To change those, use shell"):
        apply({"path": str(tmp_path / "a"), "content": "a\n", "overwrite": True})


@pytest.mark.parametrize(
    "change",
    [
        {"content": "new\n", "overwrite": True},
        {"old_string": "old", "new_string": "new", "replace_all": None},
    ],
)
def test_an_edit_keeps_a_link_and_its_targets_mode(tmp_path, change):
    script, link = tmp_path / "run.sh", tmp_path / "link"
    script.write_text("old\n")
    script.chmod(0o755)
    link.symlink_to("run.sh")
    apply({"path": str(link)} | change)
    assert link.is_symlink()
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("new\n", 0o755)
