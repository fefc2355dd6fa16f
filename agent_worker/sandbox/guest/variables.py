"""The variables that commands get, and the shell that they start with."""

# ruff: noqa: PTH120
from __future__ import annotations

import os
import socket
import sys

FETCH_PROXY = "/opt/treadle/lib/fetch_proxy.cjs"
_GIT_SETTINGS = {
    "core.fsmonitor": "",
    "core.hooksPath": "/dev/null",
    # A committed folder can pose as a bare repository, with settings of its own.
    "safe.bareRepository": "explicit",
}


class Variables:
    """Keeps a second set of variables for the commands that nobody approved.

    The usual PATH begins with folders that a repository or the agent can write to, and a variable
    such as LD_LIBRARY_PATH can name one too. So a system command gets none of an environment's.
    """

    def __init__(self, basic: dict[str, str], given: dict[str, str], writable: list[str]) -> None:
        of_image = os.environ.get("PATH", "").split(":")
        folders = ["/usr/local/bin", "/usr/bin", "/bin", *of_image, os.path.dirname(sys.executable)]
        unsafe = tuple(f"{each}/" for each in (*writable, "/tmp"))
        self._folders = [
            each for each in folders if each.startswith("/") and not f"{each}/".startswith(unsafe)
        ]
        self._system = {**os.environ, **basic, "PATH": ":".join(dict.fromkeys(self._folders))}
        self._system["GIT_CONFIG_COUNT"] = str(len(_GIT_SETTINGS))
        for n, (key, value) in enumerate(_GIT_SETTINGS.items()):
            self._system.update({f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value})
        os.environ.update({**basic, **given})
        # For system commands to search, and for a container's login shell, which resets PATH.
        os.environ["SANDBOX_PATH"] = self._system["SANDBOX_PATH"] = os.environ["PATH"]

    def options(self, argv: list[str], env: dict[str, str], system: bool) -> dict[str, object]:
        """Returns what Popen needs besides `argv`.

        People see and approve a script, not the shell that runs it, so that is always the system's.
        """
        shells = [f"{each}/{argv[0]}" for each in self._folders if argv[0] in ("bash", "sh")]
        return {
            "executable": next((each for each in shells if os.access(each, os.X_OK)), None),
            "env": {**(self._system if system else os.environ), **env} if env or system else None,
        }

    def announce_proxy(self, port: int) -> None:
        """Sets the variables by which programs find the proxy."""
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            os.environ[name] = f"http://127.0.0.1:{port}"
        # Yarn 2 and later read only their own.
        os.environ["YARN_HTTP_PROXY"] = os.environ["YARN_HTTPS_PROXY"] = os.environ["http_proxy"]
        own = socket.gethostname()
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"localhost,127.0.0.1,::1,0.0.0.0,{own}"
        # Java reads none of those. The environment's own options come last, so that they win.
        java = [
            f"-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port}",
            f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}",
            f"-Dhttp.nonProxyHosts=localhost|127.*|[::1]|0.0.0.0|{own}",
            "-Daether.connector.http.useSystemProperties=true",  # Or Maven 3.9 ignores the others.
            os.environ.get("JAVA_TOOL_OPTIONS", ""),
        ]
        os.environ["JAVA_TOOL_OPTIONS"] = " ".join(java).strip()
        # Nor does Node's fetch.
        os.environ["NODE_OPTIONS"] = f"--require {FETCH_PROXY} {os.environ.get('NODE_OPTIONS', '')}"
