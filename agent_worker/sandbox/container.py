"""Sandboxes on a Docker or Podman engine. A workspace is volumes; a snapshot adds an image."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from typing import Any

from docker.errors import APIError

from agent_worker.lib.stop import Stop
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.channel import Channel
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.engine import ENGINE_TIMEOUT_SECONDS, Engine, reporting
from agent_worker.sandbox.guest_sandbox import (
    AGENT_ID,
    GUEST_ARGUMENTS,
    GuestSandbox,
    guest_source,
)
from agent_worker.sandbox.images import PYTHON, Images
from agent_worker.sandbox.kit import KIT, send_kit
from agent_worker.sandbox.limits import (
    CPU_PERIOD,
    MB,
    SAMPLED_DISK,
    SAMPLED_MEMORY,
    USUAL_CPU_WEIGHT,
    Limits,
)
from agent_worker.sandbox.protocol import (
    CACHE,
    FIRST_IN_PATH,
    HOME,
    STATE,
    WORKSPACE,
    SandboxError,
    SandboxLost,
)

_CACHE_LABEL = "treadle.cache"  # On a snapshot's image: the volume that holds its CACHE.
RESTART_RETRIES = 3
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ENGINE_FAILED = "The container engine failed"


def _snapshots(engine: Engine) -> str:
    """Returns the name of the image repository whose tags are the snapshots."""
    return f"localhost/{engine.prefix}-kept"


class Container(GuestSandbox):
    """A sandbox in a container. Starting it ends any other container of the same workspace."""

    def __init__(
        self, engine: Engine, images: Images, spec: Spec, egress: Egress, limits: Limits
    ) -> None:
        super().__init__(egress, limits)
        self._engine, self._images, self._spec = engine, images, spec
        self._user = 0 if spec.setting_up else AGENT_ID
        self._fills_cache = spec.setting_up and not spec.snapshot
        self._parts = {WORKSPACE: "work", HOME: "home", STATE: "state"}
        self._parts |= {CACHE: "cache"} if self._fills_cache else {}
        # A setup's containers are only stopped, since they hold the system's changes.
        self._stopped: dict[bool, str] = {}

    def keep_as(self, snapshot: str, *, layers: bool = False) -> None:
        self.close()
        engine, repository = self._engine, _snapshots(self._engine)
        with self._lock, reporting("The setup could not be kept"):
            if not self._images.find(f"{repository}:{snapshot}"):
                image = self._images.ready(self._spec.image)
                container = self._stopped.get(True) or self._create(image)
                # The name is random, so that workers that keep the same setup do not mix theirs.
                cache = engine.volume(snapshot, secrets.token_hex(4), image)
                mounts = [f"{self._volume('cache', image)}:/from:ro", f"{cache}:/to:rw"]
                copy = f"cp -a /from/. /to && chown -Rh {AGENT_ID}:{AGENT_ID} /to"
                with engine.temporary(
                    image, ["sh", "-c", copy], owner=self._spec.workspace, mounts=mounts
                ) as copier:
                    engine.output(copier)
                label = f"LABEL {_CACHE_LABEL}={cache}"
                engine.api.commit(container, repository, snapshot, changes=label)
            engine.discard_containers(self._spec.workspace)
            self._stopped.clear()

    def _launch(self) -> Channel:
        # Podman cleans up after a stopped container a little later, which can undo its restart.
        for _ in range(RESTART_RETRIES if self._write in self._stopped else 0):
            try:
                return self._start()
            except SandboxError:
                self.close()
                time.sleep(0.5)
        return self._start()

    def _start(self) -> Channel:
        engine = self._engine
        with reporting("The sandbox cannot start"):
            container = self._stopped.get(self._write) or self._create(
                self._images.ready(self._spec.image)
            )
            if self._fills_cache:
                self._stopped = {self._write: container}
            self._cleanup.callback(engine.stop if self._fills_cache else engine.discard, container)
            variables = self._variables(engine.api.inspect_container(container))
            attachment = engine.start(container)
        self._cleanup.callback(attachment.close)
        killed = partial(engine.was_killed, container)
        try:
            return self._connect(
                attachment.socket, variables, list(self._parts), killed, confine=False
            )
        except SandboxLost as error:
            self.close()
            cause = attachment.last_error or error
            raise SandboxError(f"The sandbox cannot start: {cause}") from None

    def _create(self, image: str) -> str:
        spec, limits = self._spec, self._limits
        self._engine.discard_containers(spec.workspace)
        volumes = {path: self._volume(part, image) for path, part in self._parts.items()}
        volumes[KIT] = self._volume("kit", image)
        try:
            self._prepare_volumes(image, volumes)
        except FileNotFoundError:  # The mirror was repacked meanwhile.
            self._prepare_volumes(image, volumes)
        writable = {path for path in self._parts if self._write or path != WORKSPACE}
        if spec.snapshot:
            image = f"{_snapshots(self._engine)}:{spec.snapshot}"
            volumes[CACHE] = self._images.inspect(image)["Config"]["Labels"][_CACHE_LABEL]
        memory, in_memory = limits.memory_bytes, limits.tmp_mb * MB
        return self._engine.create(
            image,
            [PYTHON, *GUEST_ARGUMENTS],
            owner=spec.workspace,
            user=self._user,
            mounts=[f"{v}:{p}:{'rw' if p in writable else 'ro'}" for p, v in volumes.items()],
            read_only=not spec.setting_up,
            tmpfs={"/tmp": f"rw,exec,mode=1777,size={in_memory}"},
            shm_size=in_memory,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=limits.processes,
            cpu_period=CPU_PERIOD,
            cpu_quota=int(limits.cpus * CPU_PERIOD),
            cpu_shares=None if limits.cpu_weight == USUAL_CPU_WEIGHT else limits.cpu_shares,
        )

    def _volume(self, part: str, image: str) -> str:
        return self._engine.volume(self._spec.workspace, part, image)

    def _prepare_volumes(self, image: str, volumes: dict[str, str]) -> None:
        argv = [PYTHON, "-IS", "-c", guest_source("init_volumes")]
        mounts = [f"{volume}:{path}:rw" for path, volume in volumes.items()]
        with (
            self._engine.temporary(image, argv, owner=self._spec.workspace, mounts=mounts) as made,
            closing(self._engine.start(made)) as attachment,
        ):
            send_kit(attachment, self._spec, list(self._parts), self._user)

    def _variables(self, container: dict[str, Any]) -> dict[str, str]:
        """Returns the variables to set on top of the image's own."""
        found = dict(each.partition("=")[::2] for each in container["Config"]["Env"] or [])
        variables = {"PATH": f"{FIRST_IN_PATH}:{found.get('PATH', _USUAL_PATH)}"}
        if self._spec.setting_up:
            variables |= {"USER": "root", "DEBIAN_FRONTEND": "noninteractive"}
        return variables | dict(self._spec.variables)


class ContainerBackend:
    stores_in_home = False

    def __init__(self, engine: Engine, images: Images, limits: Limits | None = None) -> None:
        self._engine, self._images = engine, images
        self._limits = limits or Limits()

    def sandbox(self, spec: Spec, egress: Egress) -> Container:
        return Container(self._engine, self._images, spec, egress, self._limits)

    def prepare(self, image: str, stop: Stop) -> str:
        """Pulls or builds the image. A stop ends the wait but not the build, which others need."""
        result: Future[str] = Future()

        def work() -> None:
            try:
                result.set_result(self._images.ready(image))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return stop.wait_for(result)

    def check(self) -> str:
        with reporting(_ENGINE_FAILED):
            version, runtime = self._engine.api.version(), self._engine.runtime
            known = self._engine.api.info().get("Runtimes") or {}
        if runtime and runtime not in known:
            raise SandboxError(
                f"The engine has no runtime named {runtime}. It has {', '.join(sorted(known))}."
            )
        name = "Podman" if "Podman" in str(version.get("Components")) else "Docker"
        return f"{name} {version['Version']}" + (f" with {runtime}" if runtime else "")

    def weak_limits(self) -> list[str]:
        with reporting(_ENGINE_FAILED):
            able = self._engine.api.info()
        without = {
            "MemoryLimit": SAMPLED_MEMORY,
            "CpuCfsQuota": "CPU is not limited: the engine reports no cgroup controller for it.",
            "PidsLimit": "Processes are not limited: the engine reports no cgroup controller.",
        }
        return [text for ability, text in without.items() if not able.get(ability)] + [SAMPLED_DISK]

    def can_mount_layers(self) -> bool:
        return False

    def is_built_on(self, snapshot: str) -> bool:
        return False

    def has(self, name: str) -> bool:
        with reporting(_ENGINE_FAILED):
            parts = [volume["Name"].rpartition(".")[2] for volume in self._engine.volumes(name)]
            return "work" in parts or bool(self._images.find(self._snapshot(name)))

    def names(self) -> list[str]:
        with reporting(_ENGINE_FAILED):
            return sorted({each["Labels"][self._engine.label] for each in self._engine.volumes()})

    def size(self, name: str) -> int:
        engine = self._engine
        with reporting(_ENGINE_FAILED):
            if not (volumes := engine.volumes(name)):
                return 0
            image = volumes[0]["Labels"]["treadle.image"]
            base = self._images.find(image)
            mounts = [f"{each['Name']}:/measured/{n}:ro" for n, each in enumerate(volumes)]
            # A file that vanishes under du makes it fail, with a total that is still good.
            argv = ["sh", "-c", "du -sk /measured || true"]
            with engine.temporary(
                image if base else self._images.ready(""), argv, mounts=mounts
            ) as container:
                size = int((engine.output(container).split() or ["0"])[0]) * 1024
            if base and (kept := self._images.find(self._snapshot(name))):
                size += max(0, kept["Size"] - base["Size"])
            return size

    def remove(self, name: str) -> None:
        """Removes a workspace or snapshot. A snapshot stays while a sandbox runs on it."""
        engine = self._engine
        with reporting(_ENGINE_FAILED):
            engine.discard_containers(name)
            if kept := self._images.find(self._snapshot(name)):
                label = f"{_CACHE_LABEL}={kept['Config']['Labels'][_CACHE_LABEL]}"
                for user in engine.api.containers(all=True, filters={"label": label}):
                    if user["State"] != "exited":
                        return
                    engine.discard(user["Id"])  # Left by a worker that died.
                engine.api.remove_image(self._snapshot(name))
            for volume in engine.volumes(name):
                with suppress(APIError):  # It is being measured, and goes the next time.
                    engine.api.remove_volume(volume["Name"])

    def copy(self, old: str, new: str) -> None:
        """Ends the old workspace's containers, and then copies its volumes."""
        engine, parts = self._engine, ("work", "home", "state")
        with reporting("The workspace could not be copied"):
            engine.discard_containers(old)
            image = self._images.ready("")
            mounts = [f"{engine.volume(old, part, image)}:/from/{part}:ro" for part in parts]
            mounts += [f"{engine.volume(new, part, image)}:/to/{part}:rw" for part in parts]
            script = "\n".join(f"cp -a /from/{part}/. /to/{part}" for part in parts)
            with engine.temporary(image, ["sh", "-ec", script], owner=new, mounts=mounts) as copier:
                engine.output(copier)

    def remove_unused_sandboxes(self, is_unused: Callable[[str], bool]) -> None:
        """Removes the containers of unused workspaces, and old ones that belong to none."""
        engine = self._engine
        with reporting(_ENGINE_FAILED):
            for each in engine.api.containers(all=True, filters={"label": engine.label}):
                owner, age = each["Labels"][engine.label], time.time() - each["Created"]
                if is_unused(owner) if owner else age > 2 * ENGINE_TIMEOUT_SECONDS:
                    engine.discard(each["Id"])

    def _snapshot(self, name: str) -> str:
        return f"{_snapshots(self._engine)}:{name}"
