"""A Docker or Podman engine, and the one shape of container that Treadle makes on it."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig
from docker.utils import kwargs_from_env

from agent_worker.sandbox.attachment import Attachment
from agent_worker.sandbox.guest.watchdog import KILLED
from agent_worker.sandbox.protocol import SandboxError

ENGINE_TIMEOUT_SECONDS = 900  # Committing or removing many files is slow, and silent.
# What package managers need of root: to own files, and to become other users.
_ROOT_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"]
_NO_ENGINE = "Start Docker or Podman, or name its socket in DOCKER_HOST."


class _DirectClient(docker.APIClient):
    """A Docker client that ignores the proxy and CA variables, which are for outside calls."""

    def merge_environment_settings(self, *arguments: Any, **options: Any) -> Any:
        self.trust_env = False
        return super().merge_environment_settings(*arguments, **options)


class Engine:
    def __init__(self, install: str, runtime: str = "", url: str = "") -> None:
        """Names the engine, which it connects to on first use.

        `install` names this install, to keep its objects apart from others' on the engine.
        """
        self.prefix = f"treadle-{install}"
        self.label = f"treadle.{install}"
        """The label whose value names the workspace or snapshot of a container or volume."""
        self.runtime = runtime
        self._url = url

    @cached_property
    def api(self) -> docker.APIClient:
        options = {"base_url": self._url} if self._url else kwargs_from_env()
        url = options["base_url"] = options.get("base_url") or _local_socket()
        if url.startswith("ssh:"):
            raise SandboxError("DOCKER_HOST cannot be ssh://. Forward the socket with `ssh -L`.")
        try:
            api = _DirectClient(**options, version="auto", timeout=10)
        except (DockerException, OSError) as error:
            raise SandboxError(f"No engine answers at {url} ({error}). {_NO_ENGINE}") from None
        api.timeout = ENGINE_TIMEOUT_SECONDS
        return api

    def volume(self, owner: str, part: str, image: str) -> str:
        """Returns a volume's name, creating it if needed. `image` is used to measure it later."""
        name = f"{self.prefix}-{owner}.{part}"
        try:
            self.api.inspect_volume(name)
        except NotFound:
            self.api.create_volume(name, labels={self.label: owner, "treadle.image": image})
        return name

    def volumes(self, owner: str = "") -> list[dict[str, Any]]:
        wanted = f"{self.label}={owner}" if owner else self.label
        return self.api.volumes({"label": wanted})["Volumes"] or []

    def create(
        self,
        image: str,
        argv: Sequence[str],
        *,
        owner: str = "",
        user: int = 0,
        mounts: Sequence[str] = (),
        healthcheck: dict[str, Any] | None = None,
        **host: Any,
    ) -> str:
        config = self.api.create_host_config(
            binds=[f"{mount},nocopy" for mount in mounts],
            network_mode="none",
            extra_hosts={"sandbox": "127.0.0.1"},
            cap_drop=["ALL"],
            cap_add=[] if user else _ROOT_CAPABILITIES,
            security_opt=["no-new-privileges"],
            log_config=LogConfig(type="none"),  # A log would hold all that crosses the channel.
            init=False,
            runtime=self.runtime or None,
            **host,
        )
        made = self.api.create_container(
            image,
            list(argv[1:]),
            entrypoint=[argv[0]],
            user=f"{user}:{user}",
            hostname="sandbox",
            working_dir="/",
            stdin_open=True,
            labels={self.label: owner},
            healthcheck=healthcheck,
            host_config=config,
            use_config_proxy=False,
        )
        return str(made["Id"])

    def start(self, container: str) -> Attachment:
        """Starts a container and attaches to it.

        Its input ends with the attachment, so it does not outlive a worker that dies.
        """
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        attachment = Attachment(self.api.attach_socket(container, streams)).open()
        try:
            self.api.start(container)
        except BaseException:
            attachment.close()
            raise
        return attachment

    def output(self, container: str) -> str:
        """Runs a container to its end, and returns its output."""
        attachment = self.start(container)
        try:
            attachment.socket.settimeout(ENGINE_TIMEOUT_SECONDS)
            with attachment.socket.makefile("rb") as stream:
                printed = stream.read(65536).decode(errors="replace")
            if self._exit_code(container):
                raise SandboxError(attachment.last_error or printed.strip() or "It failed.")
        finally:
            attachment.close()
        return printed

    @contextmanager
    def temporary(self, image: str, argv: Sequence[str], **options: Any) -> Iterator[str]:
        container = self.create(image, argv, **options)
        try:
            yield container
        finally:
            self.discard(container)

    def stop(self, container: str) -> None:
        with suppress(DockerException, OSError):
            with suppress(APIError):  # It has ended already.
                self.api.kill(container)
            self._exit_code(container)

    def was_killed(self, container: str) -> bool:
        """Says whether SIGKILL ended a container whose output has ended."""
        with suppress(DockerException, OSError):
            return self._exit_code(container, timeout=2) == KILLED
        return False

    def discard(self, container: str) -> None:
        """Stops and removes a container. If that fails, it is removed with its workspace."""
        self.stop(container)  # Podman would first wait for it to end by itself.
        with suppress(DockerException, OSError):
            self.api.remove_container(container, v=True, force=True)

    def discard_containers(self, owner: str) -> None:
        for each in self.api.containers(all=True, filters={"label": f"{self.label}={owner}"}):
            self.discard(each["Id"])

    def _exit_code(self, container: str, timeout: float = ENGINE_TIMEOUT_SECONDS) -> int:
        """Polls for the exit code, since Podman's own `wait` checks only once a second."""
        deadline = time.monotonic() + timeout
        while (state := self.api.inspect_container(container)["State"])["Running"]:
            if time.monotonic() > deadline:
                raise TimeoutError("a container does not end")
            time.sleep(0.02)
        return int(state["ExitCode"])


@contextmanager
def reporting(failure: str) -> Iterator[None]:
    """Turns the engine's errors into ours."""
    try:
        yield
    except (DockerException, OSError) as error:
        raise SandboxError(f"{failure}: {getattr(error, 'explanation', '') or error}") from None


def _local_socket() -> str:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "/run")
    usual = [Path("/var/run/docker.sock"), Path.home() / ".docker/run/docker.sock"]
    for path in (*usual, Path(runtime, "docker.sock"), Path(runtime, "podman/podman.sock")):
        if os.access(path, os.W_OK):
            return f"unix://{path}"
    raise SandboxError(f"No container engine was found. {_NO_ENGINE}")
