"""The entry point of the `treadle` command. The commands themselves are in `commands`."""

import os
import sys

from agent_worker.lib import tuning


def app() -> None:
    tuning.collect_rarely()
    tuning.skip_unused_imports()
    tuning.describes_api = "up" in sys.argv[1:]  # No other command serves the API's reference.
    is_run, early = sys.argv[1:2] == ["run"], None
    if is_run and os.environ.get("TREADLE_URL"):
        from webapp.cli.early_start import start_early

        early = start_early(sys.argv[2:])
    from webapp.cli.commands import root, running

    if is_run:
        tuning.skip_pydantic_plugins()
        root.keep_only(running.app)
    root.app(obj=early)
