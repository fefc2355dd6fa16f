"""The entry point of the `treadle` command. The commands themselves are in `commands`."""

import os
import sys

from webapp.lib.tuning import collect_rarely, skip_unused_imports


def app() -> None:
    collect_rarely()
    skip_unused_imports()
    early = None
    if sys.argv[1:2] == ["run"] and os.environ.get("TREADLE_URL"):
        from webapp.cli.early_start import start_early

        early = start_early(sys.argv[2:])
    from webapp.cli.commands import root

    root.app(obj=early)
