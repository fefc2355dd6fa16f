"""Imports the libraries once, and then forks a process for each request on its standard input.

It loads no settings, so each process reads its own environment and sets Django up by itself.
"""

import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
from importlib import import_module

# What a start spends most of its time on. None of it may read a setting while it is imported.
_PRELOADED = """
aiohttp celery.app.base celery.apps.worker celery.bin.celery celery.worker.consumer channels.layers
cryptography.hazmat.primitives.ciphers.aead django.contrib.admin django.core.asgi
django.core.management.commands.migrate django.db.backends.sqlite3.base django.template.defaulttags
django.test django.views.generic django_stubs_ext httpcore jwt kombu.transport.redis markdown_it
prometheus_client psutil psycopg psycopg_pool pydantic_settings pygments.lexers redis.asyncio
requests servestatic.asgi typer.main uvicorn uvloop websockets.server
webapp.api.bodies webapp.api.schemas webapp.cli.commands.root webapp.cli.main webapp.config
"""
# The guests are not for the host, and MCP's SDK is so large that Treadle loads it only on demand.
_LEFT_OUT = (".guest.", ".mcp.", "__main__")


def preload():
    agent = pkgutil.walk_packages(import_module("agent_worker").__path__, "agent_worker.")
    for name in [*_PRELOADED.split(), *(each.name for each in agent)]:
        if not any(part in name for part in _LEFT_OUT):
            import_module(name)
    assert not import_module("django.conf").settings.configured
    assert import_module("tempfile").tempdir is None  # Or a process's TMPDIR would be ignored.


def serve():
    """Returns only in a forked process, with its request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        requests.send(b"ready")
        while True:
            request, files, *_ = socket.recv_fds(requests, 2**20, 4)
            if not request:
                sys.exit()
            if os.fork() == 0:
                break
            for each in files:
                os.close(each)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    report, *streams = files
    if pid := os.fork():
        _watch(pid, report, streams)
    for number, each in enumerate(streams):
        os.dup2(each, number)
    for each in files:
        os.close(each)
    return json.loads(request)


def _watch(pid, report, streams):
    """Reports a process's id and then its exit code, which only its parent can learn."""
    try:
        for each in streams:
            os.close(each)
        os.write(report, b"%d" % pid)
        os.write(report, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def run(argv, cwd, env):
    """Runs a script, or `-c CODE`, as Python would. The interpreter then exits as usual."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = argv
    sys.path.insert(0, os.path.dirname(argv[0]))  # noqa: PTH120
    if argv[0] == "-c":
        exec(argv.pop(1), {"__name__": "__main__"})
    else:
        runpy.run_path(argv[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    preload()
    gc.freeze()
    gc.enable()
    run(**serve())
