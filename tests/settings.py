"""The real settings, on a home of their own and with nothing from the developer's shell."""

import atexit
import os
import shutil
import tempfile

_PREFIXES = ("TREADLE_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "DOCKER_")
for name in list(os.environ):
    if name.startswith(_PREFIXES) or name in ("DATABASE_URL", "REDIS_URL"):
        del os.environ[name]
os.environ["TREADLE_HOME"] = tempfile.mkdtemp(prefix="treadle-tests-")
# So that no test can find an engine of the developer's.
os.environ["DOCKER_HOST"] = f"unix://{os.environ['TREADLE_HOME']}/no-engine.sock"
# So that no test downloads packages because its repository happens to hold a manifest.
os.environ["TREADLE_AUTOMATIC_SETUP"] = "false"
# So that no test can reach Slack. The SDK refuses this address without opening a connection.
os.environ["TREADLE_SLACK_API_URL"] = "nowhere:"
atexit.register(shutil.rmtree, os.environ["TREADLE_HOME"], ignore_errors=True)

from webapp.settings import *  # noqa: E402, F403
from webapp.settings import CONFIG, DATABASES  # noqa: E402

# A file, because workers' threads open connections of their own.
DATABASES["default"]["TEST"] = {"NAME": str(CONFIG.home / "test.sqlite3")}
DATABASES["default"]["ENGINE"] = "tests.support.flushable.sqlite"
# Or each test client would list the static files. The tests fetch those from real servers.
SERVESTATIC_USE_FINDERS = SERVESTATIC_USE_STATIC_ROOT = False
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
