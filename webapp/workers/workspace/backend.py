"""The sandbox back end of this host."""

import hashlib
import threading
from dataclasses import dataclass, field
from functools import cache

from django.conf import settings

from agent_worker.sandbox.backend import Backend
from agent_worker.sandbox.bubblewrap import BubblewrapBackend
from agent_worker.sandbox.protocol import SandboxError

_choosing = threading.Lock()


@dataclass
class Report:
    limits: str
    backend: str = ""
    weak_limits: list[str] = field(default_factory=list)
    failure: str = ""


def get_backend() -> Backend:
    """Returns the configured back end, or with `auto` the first that works on this host."""
    if settings.CONFIG.sandbox == "container":
        return _container()
    if settings.CONFIG.sandbox == "auto":
        try:
            with _choosing:
                if _needs_containers():
                    return _container()
        except SandboxError:
            pass  # Bubblewrap then says how to get one, and the next call looks again.
    return home_backend()


def check_backend() -> Report:
    backend, limits = get_backend(), str(settings.CONFIG.limits())
    try:
        report = Report(limits=limits, backend=backend.check(), weak_limits=backend.weak_limits())
    except SandboxError as error:
        report = Report(limits=limits, failure=str(error))
        if settings.CONFIG.sandbox == "auto" and backend.stores_in_home:
            try:
                _container().check()
            except SandboxError as also:
                report.failure += f"\nContainers would do instead. {also}"
    return report


@cache
def _needs_containers() -> bool:
    """Says whether only containers work here. Raises SandboxError if they do not either."""
    try:
        home_backend().check()
    except SandboxError:
        _container().check()
        return True
    return False


def home_backend() -> Backend:
    """Returns the bubblewrap back end, whose workspaces remain after a change to containers."""
    config = settings.CONFIG
    return BubblewrapBackend(config.home / "workspaces", [config.home], config.limits())


@cache
def _container() -> Backend:
    # Late, since Docker's client is slow to import, and bubblewrap has no use for it.
    from agent_worker.sandbox.container import ContainerBackend
    from agent_worker.sandbox.engine import Engine
    from agent_worker.sandbox.images import Images

    config = settings.CONFIG
    # All the workers of one install have the same key, and no other install has it.
    install = hashlib.sha256(f"engine {config.secret_key}".encode()).hexdigest()[:12]
    engine = Engine(install, config.sandbox_runtime)
    arguments = {"BASE_IMAGE": config.sandbox_base_image} if config.sandbox_base_image else {}
    images = Images(engine, config.sandbox_image, arguments)
    return ContainerBackend(engine, images, config.limits())
