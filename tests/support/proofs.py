"""A small project with real tests, of which two fail."""

import shlex
from contextlib import contextmanager

from tests.support.servers import http_server

CHECK = "python3 -B -m unittest"
CALC = "def add(a, b): return a - b\ndef mul(a, b): return a * b\ndef div(a, b): return 0\n"


def suite(imports="import calc", **bodies):
    tests = "".join(f"\n    def test_{n}(self):\n        {body}\n" for n, body in bodies.items())
    return f"import os, subprocess, unittest\n{imports}\n\nclass T(unittest.TestCase):{tests}"


TESTS = {
    "add": "assert calc.add(1, 2) == 3",
    "mul": "assert calc.mul(2, 3) == 6",
    "div": "assert calc.div(6, 3) == 2",
}
RED_PROJECT = {"calc.py": CALC, "test_calc.py": suite(**TESTS)}
FIXED = CALC.replace("a - b", "a + b")


def writing(files):
    """Returns a script that writes the files."""
    return "\n".join(f"printf %s {shlex.quote(text)} > {name}" for name, text in files.items())


def names(proof):
    """Returns the short names of the tests in each row that has some."""
    return {
        heading.label: sorted(test.name.rpartition("test_")[2] for test in row.tests)
        for heading, row in proof.rows()
    }


@contextmanager
def coin(settings):
    """Yields a server, and a test's body that fails only in its first run with a file `flaky`."""
    sides = iter([b"tails"])
    with http_server(lambda _: next(sides, b"heads")) as place:
        settings.CONFIG = settings.CONFIG.model_copy(update={"private_hosts": place})
        toss = f"subprocess.getoutput('no_proxy= NO_PROXY= curl -s http://{place}/')"
        yield place, f"assert not os.path.exists('flaky') or {toss} == 'heads'"
