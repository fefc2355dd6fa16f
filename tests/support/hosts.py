"""Celery workers as on hosts of their own."""

import signal


class Host:
    """It has a home of its own, in which only the storage is the install's."""

    def __init__(self, install, name, home=None):
        self._install, self.name = install, name
        self.home = home or install.folder / name
        if not self.home.exists():
            self.home.mkdir()
            if "TREADLE_STORAGE_URL" not in install.env:
                (self.home / "storage").symlink_to(install.home / "storage")
        self.start()
        install.callback(lambda: self.process.send_signal(signal.SIGCONT))

    def start(self):
        env = self._install.env
        self._install.env = env | {"TREADLE_HOME": str(self.home)}
        arguments = ["-A", "webapp", "worker", "-n", self.name]
        self.process = self._install.start(*arguments, program="celery")
        self._install.env = env

    def answers(self, app):
        return bool(app.control.ping([f"celery@{self.name}"], timeout=1, limit=1))
