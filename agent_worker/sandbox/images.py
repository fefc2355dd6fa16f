"""The images that sandboxes start from: fetched or built, checked, and given the agent's user."""

import hashlib
import threading
from collections.abc import Iterable, Mapping
from importlib.resources import files
from io import BytesIO
from typing import Any
from urllib.request import getproxies

from docker.errors import APIError, NotFound

from agent_worker.sandbox.engine import Engine, reporting
from agent_worker.sandbox.guest_sandbox import CHROMIUM_FLAGS, GITCONFIG, GROUP, PASSWD
from agent_worker.sandbox.protocol import SandboxError

DEFAULT_IMAGE = "treadle-sandbox"
_NEEDS = "A sandbox's image needs Python 3.8 or newer as python3, bash and git."
# Our lines come first, and so win over a user of the image's own with the same number.
_ADAPT = """
for program in python3 bash git; do
    command -v $program >/dev/null || lacking="${lacking:+$lacking, }$program"
done
if [ -n "$lacking" ]; then echo "It has no $lacking."; exit 1; fi
python3 -c 'import sys; sys.exit("Its Python is too old." if sys.version_info < (3, 8) else 0)' &&
users=$(cat /etc/passwd) && printf '%s%s\\n' "$1" "$users" >/etc/passwd &&
groups=$(cat /etc/group) && printf '%s%s\\n' "$2" "$groups" >/etc/group &&
printf %s "$3" >>/etc/gitconfig &&
mkdir -p /etc/chromium.d && printf %s "$4" >/etc/chromium.d/treadle &&
mkdir -p /etc/profile.d && echo 'PATH=${SANDBOX_PATH:-$PATH}' >/etc/profile.d/00-treadle.sh &&
mkdir -p /usr/local/libexec && ln -sf "$(command -v python3)" /usr/local/libexec/treadle-python
"""
PYTHON = "/usr/local/libexec/treadle-python"
"""The image's python3, under a name that no change to PATH affects."""


class Images:
    def __init__(
        self, engine: Engine, default: str = "", build_arguments: Mapping[str, str] | None = None
    ) -> None:
        self._engine = engine
        self._default = default or DEFAULT_IMAGE
        self._build_arguments = dict(build_arguments or {})
        self._locks: dict[str, threading.Lock] = {}

    def inspect(self, name: str) -> dict[str, Any]:
        return dict(self._engine.api.inspect_image(name))  # type: ignore[no-untyped-call]

    def find(self, name: str) -> dict[str, Any] | None:
        try:
            return self.inspect(name)
        except NotFound:
            return None

    def ready(self, name: str) -> str:
        """Adapts an image for sandboxes, and returns a name that changes with the image."""
        name = name or self._default
        lock = self._locks.setdefault(name, threading.Lock())
        with lock, reporting(f"The image {name} cannot be used"):
            found = self.find(name) or self._obtain(name)
            adapt = ["sh", "-c", _ADAPT, "adapt", PASSWD, GROUP, GITCONFIG, CHROMIUM_FLAGS]
            repository = "localhost/treadle-ready"
            tag = hashlib.sha256(repr([found["Id"], adapt]).encode()).hexdigest()[:24]
            if not self.find(f"{repository}:{tag}"):
                # The image's health check is for its own program, which does not run.
                check = {"test": ["NONE"]} if found["Config"].get("Healthcheck") else None
                with self._engine.temporary(found["Id"], adapt, healthcheck=check) as container:
                    try:
                        self._engine.output(container)
                    except (SandboxError, APIError) as error:
                        cause = getattr(error, "explanation", error)
                        raise SandboxError(
                            f"The image {name} cannot be used. {cause} {_NEEDS}"
                        ) from None
                    self._engine.api.commit(container, repository, tag)
            return f"{repository}:{tag}"

    def _obtain(self, name: str) -> dict[str, Any]:
        api = self._engine.api
        progress: Iterable[dict[str, Any]]
        if name == DEFAULT_IMAGE:
            recipe = BytesIO(files(__package__).joinpath("Dockerfile").read_bytes())
            proxies = {f"{scheme}_proxy": url for scheme, url in getproxies().items()}
            arguments = proxies | self._build_arguments
            progress = api.build(
                fileobj=recipe, tag=name, buildargs=arguments, forcerm=True, rm=True, decode=True
            )
        else:
            progress = api.pull(name, stream=True, decode=True)
        for line in progress:
            if "error" in line:
                verb = "built" if name == DEFAULT_IMAGE else "pulled"
                raise SandboxError(f"The image {name} could not be {verb}: {line['error']}")
        return self.inspect(name)
