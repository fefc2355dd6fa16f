"""`treadle shell` on a real pseudo-terminal, as a client of a real server."""

import fcntl
import os
import pty
import select
import signal
import sqlite3
import subprocess
import termios
from contextlib import closing, contextmanager

from agent_worker.scripted.replies import say
from tests.support.databases import SQLITE
from tests.support.install import BIN
from tests.webapp.cli.test_client import laptop, server  # noqa: F401

PROMPT = "\x1b[0m $ "


class Window:
    def __init__(self, keyboard, screen, process):
        self.keyboard, self.screen, self.process, self.shown = keyboard, screen, process, b""

    def type(self, keys, until=PROMPT):
        os.write(self.keyboard, keys.encode())
        while until.encode() not in self.shown:
            assert select.select([self.keyboard], [], [], 60)[0], self.shown
            self.shown += os.read(self.keyboard, 65536)
        before, _, self.shown = self.shown.partition(until.encode())
        return before.decode()


@contextmanager
def shell(client, task):
    """Yields its window at the first prompt, and then checks that the terminal was restored."""
    keyboard, screen = pty.openpty()
    termios.tcsetwinsize(screen, (31, 97))
    before = termios.tcgetattr(screen)
    process = subprocess.Popen(
        [BIN / "treadle", "shell", task],
        **dict.fromkeys(("stdin", "stdout", "stderr"), screen),
        env=client.env,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        window = Window(keyboard, screen, process)
        window.type("")
        assert termios.tcgetattr(screen) != before
        yield window
        assert termios.tcgetattr(screen) == before
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(screen)


def test_it_passes_keys_sizes_and_the_exit_code_and_restores_the_terminal(server, laptop, model):  # noqa: F811
    model.will([say("Nothing to do.")])
    task = laptop.json("run", "Look")["thread"][:8]
    assert "needs a terminal" in laptop.run("shell", task).stderr

    with shell(laptop, task) as window:
        assert "31 97" in window.type("stty size\r")
        # One job, since Bash can miss a Ctrl-C that falls between the commands of its own loop.
        window.type("sh -c 'until stty size | grep ^40; do sleep 0.05; done; exec cat'\r", "\n")
        termios.tcsetwinsize(window.screen, (40, 120))
        window.type("", until="40 120")
        window.type("ready\r", until="ready\r\nready")
        window.type("\x03")
        window.type("echo é > mine.txt; exit 9\r", until="exit\r\n")
        assert window.process.wait(60) == 9

    with shell(laptop, task) as window:
        window.process.send_signal(signal.SIGTERM)
        assert window.process.wait(60) == 128 + signal.SIGTERM

    with shell(laptop, task) as window:
        assert "é" in window.type("cat mine.txt\r")
        server.kill()
        window.type("", until="The connection to Treadle was lost.")
        assert window.process.wait(60) == 255


def test_on_a_home_the_commands_find_its_server_by_themselves(install, model, origin):
    install.use_model(model)
    model.will([say("Nothing to do.")])
    task = install.json("run", "--repo", str(origin), "Look")["thread"][:8]
    assert "Start `treadle up`" in install.run("shell", task).stderr

    install.up()
    assert "Deleted greet.py" in install.run("edit", task, "greet.py", "--delete").stderr
    with shell(install, task) as window:
        assert "No such file" in window.type("cat greet.py\r")
        assert install.json("previews", task) == {"items": []}
        window.type("exit 0\r", until="exit\r\n")
        assert window.process.wait(60) == 0
    with closing(sqlite3.connect(install.home / SQLITE)) as database:
        assert database.execute("SELECT name FROM accounts_token").fetchall() == []
