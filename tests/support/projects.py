"""Small projects for tests of the automatic setup."""

# Treadle detects `make test` and nothing to download. It cannot start without the module `lib`.
LACKS_A_MODULE = {
    "Makefile": "test:\n\tpython3 -B -m unittest shop_spec\n",
    "shop_spec.py": """\
import os, sys, unittest
sys.path.append(os.environ["HOME"])
import lib
class Shop(unittest.TestCase):
    def test_it(self): pass
""",
}
