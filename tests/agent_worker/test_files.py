"""Reading and editing a workspace's files for a person."""

import pytest

from agent_worker.errors import TreadleError
from agent_worker.files import editing, reading
from agent_worker.files.readers import SandboxFiles, TreeFiles
from agent_worker.files.schemas import FileChanged
from agent_worker.files.text import EditableText
from agent_worker.lib.masking import Masker
from agent_worker.sandbox.protocol import Command, Rights
from tests.support.git import commit, git, make_repository

KEY = "sk-0123456789/abcdef"
QUOTED = "sk-0123456789%2Fabcdef"
PEM = "first-line-of-the-private-key\nsecond-line-of-the-private-key\nend="
MASKER = Masker([("KEY", KEY), ("PEM", PEM)])
SHOWN = "[secret: KEY]"
FILES = {
    "src/app.py": f"\ufeffkey = '{KEY}'\r\nprint('Größe')\r\n",
    "src/deep/Größe.txt": "x\n",
    "a[1].txt": "brackets\n",
    "bin": b"\0print",
    "latin": b"caf\xe9",
    "utf16": "hi".encode("utf-16"),
    "huge": b"x" * (1024**2 + 1),
    ".gitignore": "*.log\n",
}


@pytest.mark.parametrize(
    ("before", "typed", "after"),
    [
        ("a\r\nb\r\n", "a\nnew\nb\n", "a\r\nnew\r\nb\r\n"),
        ("a\nb\r\nc\nd\re\n", "A\nb\nc\nd\nE\n", "A\nb\r\nc\nd\rE\n"),
        ("\ufeffa\n", "b", "\ufeffb\n"),
        ("a\r\nb", "a\r\nb\r\nc", "a\r\nb\r\nc"),
        ("a\n", "", ""),
        ("a\u2028b\fc\n", "a\u2028b\fC\n", "a\u2028b\fC\n"),
        (f"k={KEY}\nx\n", f"y\nkey = {SHOWN}\n", f"y\nkey = {KEY}\n"),
        (f"a={KEY}\nb={QUOTED}\n", f"b={SHOWN}\nc={SHOWN}\n", f"b={QUOTED}\nc={KEY}\n"),
        (f"k={KEY}\n", "k=\n", "k=\n"),
        (f"p='{PEM}'\nx\n", "q='[secret: PEM]'\ny\n", f"q='{PEM}'\ny\n"),
        (f"Shows as {SHOWN}\n", f"Reads {SHOWN}\n", f"Reads {SHOWN}\n"),
        ("", "[secret: an example]", "[secret: an example]"),
    ],
)
def test_only_what_was_edited_changes(before, typed, after):
    text = EditableText(before, MASKER)
    assert MASKER.secret_in(text.shown.encode()) is None
    assert (text.restore(text.shown), text.restore(typed)) == (before, after)


@pytest.mark.parametrize(
    ("before", "typed"),
    [
        (f"k={KEY}\n", f"k={SHOWN}\ncopy={SHOWN}\n"),
        (f"k={KEY}\n", "k=[secret: KE]\n"),
        (f"a={KEY}\nb={QUOTED}\n", f"c={SHOWN}\nd={SHOWN}\n"),
        (f"{KEY}\n{QUOTED}\n", f"{SHOWN}\n"),
        ("", SHOWN),
        ("", KEY),
    ],
)
def test_neither_a_placeholder_nor_a_new_secret_is_written(before, typed):
    with pytest.raises(TreadleError, match="secret"):
        EditableText(before, MASKER).restore(typed)


@pytest.mark.parametrize("typed", ["../x", "a/../../x", ".git/config", "lib/.GIT/x", "a\0"])
def test_a_path_stays_among_the_work_trees_files(typed):
    assert reading.clean_path("/workspace/./a//b/") == "a/b"
    with pytest.raises(TreadleError):
        reading.clean_path(typed)


def run(sandbox, script):
    finished = sandbox.run(Command(["bash", "-ec", script], 30))
    assert finished.ok, finished.head
    return finished.head


@pytest.fixture
def files(sandbox, origin):
    (origin / "link").symlink_to("/etc")
    commit(origin, FILES)
    git(origin, "bundle", "create", "-q", "../bundle", "HEAD")
    script = "cat >/tmp/b; git init -q; git pull -q /tmp/b; echo print >a.log"
    bundle = (origin / "../bundle").read_bytes()
    assert sandbox.run(Command(["bash", "-ec", script], 30, stdin=bundle)).ok
    return SandboxFiles(sandbox)


def test_a_sandbox_and_a_checkpoint_show_the_same(files, origin):
    def seen(reader):
        names = [*FILES, "link"]
        return (
            [reading.list_folder(reader, MASKER, path) for path in ("", "src")],
            [reading.search(reader, MASKER, query) for query in ("GRÖ", "key =", "sk-01", "print")],
            {name: reading.read_file(reader, MASKER, name) for name in names},
        )

    (_, folder), (word, key, guess, common), views = live = seen(files)
    assert live == seen(TreeFiles(origin, "HEAD"))
    assert [each.path for each in folder.entries] == ["src/deep", "src/app.py"]
    assert (word.paths, word.lines[0].line) == (["src/deep/Größe.txt"], 2)
    assert (SHOWN in key.lines[0].text, guess.lines) == (True, [])
    assert {each.path for each in common.lines} & {"bin", "a.log"} == set()
    assert views["src/app.py"].text == f"key = '{SHOWN}'\nprint('Größe')\n"
    kinds = [views[name].kind for name in ("bin", "latin", "utf16", "huge", "link")]
    assert kinds == ["binary", "not_utf8", "not_utf8", "too_large", "link"]


def test_a_save_keeps_the_mode_and_never_overwrites_a_newer_file(files, sandbox):
    run(sandbox, "chmod 755 src/app.py")
    first = reading.read_file(files, MASKER, "src/app.py")
    saved = editing.save_file(files, MASKER, first.path, f"k = '{SHOWN}'", first.version)
    assert run(sandbox, "test -x src/app.py; cat src/app.py") == f"\ufeffk = '{KEY}'\r\n".encode()
    assert editing.save_file(files, MASKER, first.path, saved.text, first.version) == saved

    stale = files.read(first.path)
    run(sandbox, "echo agent >src/app.py")
    assert not files.write(first.path, b"late", stale)
    for version, reason in ((saved.version, "has been changed"), (None, "exists already")):
        with pytest.raises(FileChanged, match=reason):
            editing.save_file(files, MASKER, first.path, "mine", version)
    with pytest.raises(FileChanged):
        editing.delete_file(files, MASKER, first.path, saved.version)

    editing.delete_file(files, MASKER, "link", reading.read_file(files, MASKER, "link").version)
    editing.save_file(files, MASKER, "new/file", "1\n", None)
    listed = run(sandbox, "cat src/app.py; git status -s")
    assert listed == b"agent\n D link\n M src/app.py\n?? new/\n"


def test_what_cannot_be_edited_says_why(files, sandbox):
    run(sandbox, "mkfifo pipe")
    for path, reason in {
        "link/passwd": "link is a symbolic link",
        "b.log": "Git ignores b.log",
        "bin/x": "bin is a file",
        "src": "src is a folder",
        "pipe": "not an ordinary file",
        "a\\b": "plain name",
    }.items():
        with pytest.raises(TreadleError, match=reason):
            editing.save_file(files, MASKER, path, "x", None)
    version = reading.read_file(files, MASKER, "latin").version
    with pytest.raises(TreadleError, match="not in UTF-8"):
        editing.save_file(files, MASKER, "latin", "x", version)
    sandbox.set_rights(Rights(write=False))
    with pytest.raises(TreadleError, match="Read-only file system"):
        editing.save_file(files, MASKER, "new", "x", None)


def test_no_search_confirms_a_guess_at_a_secret(tmp_path):
    logs = {f"{number}.txt": f"{KEY} {'x' * 900_000}\n" for number in range(3)}
    files = {"pem": f"{PEM}\nshown end=\n", "key": f"{KEY}\n", **logs}
    reader = TreeFiles(make_repository(tmp_path / "repository", files), "HEAD")

    def found(query):
        return reading.search(reader, MASKER, query)

    assert found("sk-01") == found("sk-02")
    assert found("c").lines == []  # Both the key and its placeholder have one.
    assert [each.text for each in found("end=").lines] == ["shown end="]
