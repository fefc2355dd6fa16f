"""The agents that Treadle is measured against. Each runs one conversation to its end."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.model import MODEL, WINDOW

CODEX_VERSION, SDK_VERSION = "0.177.3", "0.28"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "treadle-benchmarks"
_CODEX, _SDK = CACHE / f"codex-{CODEX_VERSION}", CACHE / f"agents-{SDK_VERSION}"
_HERE = Path(__file__).parent
_CONFIG = """
model = "{model}"
model_provider = "local"
model_context_window = {window}
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "workspace-write"
[analytics]
enabled = false
[model_providers.local]
name = "local"
base_url = "{url}"
wire_api = "responses"
"""


def install() -> None:
    if not (_CODEX / "node_modules/.bin/codex").exists():
        package = f"@openai/codex@{CODEX_VERSION}"
        subprocess.run(["npm", "install", "--silent", "--prefix", _CODEX, package], check=True)
    if not any(_SDK.glob("lib/*/site-packages/agents")):
        subprocess.run([sys.executable, "-m", "venv", _SDK], check=True)
        package = f"openai-agents=={SDK_VERSION}.*"
        subprocess.run([_SDK / "bin/pip", "install", "-qq", package], check=True)


def baseline(url: str, folder: Path, protocol: str = "responses") -> float:
    return _run([sys.executable, _HERE / "baseline.py", url, protocol], folder)


def agents_sdk(url: str, folder: Path) -> float:
    return _run([_SDK / "bin/python", _HERE / "agents_sdk.py", url], folder)


def codex(url: str, folder: Path) -> float:
    """Runs Codex. Its home, in `folder`'s parent, stays from run to run as a user's does."""
    (home := folder.parent / "codex-home").mkdir(exist_ok=True)
    (home / "config.toml").write_text(_CONFIG.format(model=MODEL, window=WINDOW, url=url))
    return _run([_CODEX / "node_modules/.bin/codex", "exec", "Go"], folder, CODEX_HOME=str(home))


def _run(argv: list[str | Path], folder: Path, **variables: str) -> float:
    """Runs a program to its end, and returns when it was started."""
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, **variables}
        began = time.time()
        done = subprocess.run(argv, cwd=folder, env=env, input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return began
