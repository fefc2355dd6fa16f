#!/usr/bin/env python3
import gc
import os
import sys

from django.core.management import execute_from_command_line

from agent_worker.lib.tuning import collect_rarely

if __name__ == "__main__":
    collect_rarely()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")
    execute_from_command_line(sys.argv)
    gc.freeze()  # Or Python takes most of a second to pick Django apart before it exits.
