from tests.support.git import commit, git
from webapp.threads.changes import MAX_FILE_BYTES, shown_files


def shown(origin, files):
    commit(origin, files)
    return shown_files(git(origin, "show", "--binary", "--format=").encode() + b"\n")


def test_rows_carry_both_line_numbers_and_colours(origin):
    commit(origin, {"a.py": "".join(f"x = {n}\r\n" for n in range(1, 10))})
    text = (origin / "a.py").read_bytes().replace(b"x = 9\r\n", b"import os\x0c")
    [file] = shown(origin, {"a.py": text})
    assert [row[:3] for row in file.rows[-4:]] == [
        ("kept", 8, 8),
        ("removed", 9, None),
        ("added", None, 9),
        ("remark", None, None),
    ]
    assert '<span class="t-kn">import</span>' in file.rows[-2].code
    assert (file.diff.added, file.diff.removed) == (1, 1)


def test_a_huge_or_binary_file_is_listed_without_its_lines(origin):
    binary, huge = shown(origin, {"a.bin": b"\0", "b.txt": "x\n" * MAX_FILE_BYTES})
    assert (binary.diff.binary, binary.too_large, binary.rows) == (True, False, [])
    assert (huge.too_large, huge.diff.added) == (True, MAX_FILE_BYTES)
