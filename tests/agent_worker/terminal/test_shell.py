"""A real Bash on a real pseudo-terminal, in a real sandbox."""

import threading

import pytest

from agent_worker.lib.masking import Masker
from agent_worker.sandbox.protocol import WORKSPACE, Command, Rights
from agent_worker.terminal.lines import FULL_SCREEN, KEPT_OF_EACH_END
from agent_worker.terminal.mask import StreamMask
from agent_worker.terminal.recorder import UNREPORTED, Recorder
from agent_worker.terminal.shell import Shell, Size

SECRET = "tok-4f9a1c77e2b05d6388aa"
PROMPT = "\x1b[0m $ "


class Person:
    def __init__(self, sandbox, columns=80):
        masker = Masker([("TOKEN", SECRET)])
        self.events, self.shown, self._seen = [], "", 0
        self._changed = threading.Condition()
        recorder = Recorder("Ada", masker, columns, self.events.append)
        mask = StreamMask(masker, masker)
        self.shell = Shell.start(sandbox, WORKSPACE, Size(24, columns), mask, recorder)
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()
        self.expect(PROMPT)

    def _read(self):
        for text in self.shell.output():
            with self._changed:
                self.shown += text
                self._changed.notify_all()

    def expect(self, text):
        with self._changed:
            arrived = self._changed.wait_for(lambda: text in self.shown[self._seen :], 60)
            assert arrived, self.shown[-2000:]
            self._seen = self.shown.index(text, self._seen) + len(text)

    def type(self, keys, until=PROMPT):
        self.shell.type(keys.encode())
        self.expect(until)

    def type_slowly(self, keys):
        for key in keys:
            before = len(self.shown)
            self.shell.type(key.encode())
            with self._changed:  # Each key is echoed before the next is pressed.
                assert self._changed.wait_for(lambda n=before: len(self.shown) > n, 60)

    def run(self, command):
        self.type(f"{command}\r")
        return self.events[-1]

    def wait_for_end(self):
        self.reader.join(60)
        assert not self.reader.is_alive()

    @property
    def ended(self):
        return [(each.title, each.exit_code) for each in self.events if each.outcome]


@pytest.fixture
def ada(sandbox):
    return Person(sandbox)


def test_it_is_a_terminal_with_a_size_job_control_and_an_exit_code(ada):
    assert ada.run("stty size; echo $TERM; pwd").output == "24 80\nxterm-256color\n/workspace"
    ada.shell.resize(Size(30, 100))
    ada.expect(PROMPT)
    assert ada.run("stty size").output == "30 100"
    ada.type("sh -c 'echo sta\"\"rted; exec cat'\r", until="started")
    ada.type("\x1a")
    assert "Stopped" in ada.run("jobs").output
    ada.type("fg\r", until="exec cat")
    ada.type("ping\n", until="ping\r\nping\r\n")
    ada.type("\x03")
    assert ada.ended[-1] == ("fg", 130)
    assert ada.run("yes | head -1; echo 'żółć 日本 🙂'").output == "y\nżółć 日本 🙂"
    ada.shell.type(b"exit 7\r")
    ada.wait_for_end()
    assert (ada.shell.exit_code, ada.ended[-1]) == (7, ("exit 7", 7))
    assert {each.author for each in ada.events} == {"Ada"}


def test_a_command_is_recorded_as_it_ran_however_it_was_typed(ada):
    ada.run("echo wrnog\x7f\x7f\x7fong")
    ada.run("\x1b[A")
    ada.run(" false")
    ada.type("\r")
    ada.type("echo never\x03")
    ada.type("\x1b[200~echo one\r(exit 3)\rcat <<END\rtwo\rEND\x1b[201~\r", until="two\r\n")
    while len(ada.ended) < 6:
        ada.expect(PROMPT)
    assert ada.ended == [
        *[("echo wrong", 0), ("echo wrong", 0), ("false", 1)],
        *[("echo one", 0), ("(exit 3)", 3), ("cat <<END\ntwo\nEND", 0)],
    ]
    ada.type("HISTCONTROL=ignorespace; PS0=; set +o history; echo o''ff\r", until="off\r\n")
    ada.expect(PROMPT)  # This one, since the paste may have left another unread.
    assert ada.run(" echo unlisted").title == "/workspace $  echo unlisted"


def test_lines_typed_into_a_program_are_recorded_unless_it_hides_them(ada):
    ada.type("PS1='in''ner> ' sh\r", until="inner> ")
    ada.type("stty -echo; printf 'Pass''word: '; read word; stty echo; echo\r", until="Password: ")
    ada.type("hunter2-hunter2\r", until="inner> ")
    ada.type("seq 50000; echo ${#word}\r", until="inner> ")
    assert ada.shell.running().outcome is None
    nested = ada.run("exit")
    assert nested.entered[1:] == ["Password:", "inner> seq 50000; echo ${#word}", "inner> exit"]
    assert nested.output.endswith("50000\n15\ninner> exit")
    assert "characters cut from the middle" in nested.output
    assert len(nested.output) < 2 * KEPT_OF_EACH_END + 100
    assert "hunter2" not in ada.shown + repr(ada.events)

    ada.type("_treadle_prompt; PS1='in''ner> ' sh\r", until="inner> ")
    ada.type("echo hidden\r", until="inner> ")
    posing = ada.run("exit")
    assert (posing.title, posing.entered[0]) == (UNREPORTED, "inner> echo hidden")


def test_a_secret_is_neither_shown_nor_recorded(sandbox):
    ada = Person(sandbox, columns=30)  # So that the line wraps inside the secret.
    ada.type_slowly(f"T={SECRET}")
    assert ada.run("").title == "T=[secret: TOKEN]"
    split = ada.run("printf ${T:0:12}; sleep 0.1; echo ${T:12}; echo $T | grep 9a1c")
    assert split.output == "[secret: TOKEN]\n[secret: TOKEN]"
    ada.type("PS1='in''ner> ' bash --norc\r", until="inner> ")
    ada.type_slowly(f": padding {SECRET}")
    ada.type("\r", until="inner> ")
    assert ada.run("exit").entered[0] == "inner> : padding [secret: TOKEN]"
    everything = ada.shown + repr(ada.events)
    for start in range(4, len(SECRET) - 4):
        assert SECRET[start : start + 5] not in everything


def test_the_record_has_what_stayed_on_the_screen(ada):
    drawn = ada.run(r"printf '10%%\r100%%\n\e[31mred\e[0m\e]52;c;aGk=\a\n\e[?1049hmenu\e[?1049l'")
    assert drawn.output == f"100%\nred\n{FULL_SCREEN}".strip()
    assert "\x1b]" not in ada.shown


def test_a_long_paste_arrives_whole(ada):
    ada.type("stty -echo; echo rea''dy; wc -c; stty echo\r", until="ready")
    ada.type(("x" * 99 + "\r") * 3000 + "\x04")
    assert ada.events[-1].output == "ready\n300000"


def test_hanging_up_ends_its_jobs_and_so_does_a_change_of_rights(sandbox, ada):
    ada.type("sh -c 'echo $$ > /tmp/pid; echo sta\"\"rted; exec sleep 99'\r", until="started")
    ada.shell.hang_up()
    ada.wait_for_end()
    assert (ada.events[-1].outcome, ada.shell.exit_code) == ("interrupted", None)
    gone = "while kill -0 $(cat /tmp/pid); do sleep 0.05; done"
    assert sandbox.run(Command(["sh", "-c", gone], 60)).ok

    before = Person(sandbox)
    sandbox.set_rights(Rights(write=False))
    before.wait_for_end()
    assert "Read-only file system" in Person(sandbox).run("touch new").output
