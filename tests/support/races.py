"""A small project with a bug, and scripted models of known quality that try to fix it."""

import shlex

from agent_worker.scripted.replies import Refusal, say, shell

UNITTEST = "python3 -m unittest"
_PRICE = """{}def discounted(cents, percent):
    return {}


def label(cents):
    return f"{{cents}} {}"
"""
_TESTS = "import unittest\n\nfrom price import {}\n\n\nclass Price(unittest.TestCase):\n{}"


def price(body, unit="cents", above=""):
    return {"price.py": _PRICE.format(above, body, unit)}


def _tests(names, **pairs):
    cases = (
        f"    def test_{name}(self):\n        self.assertEqual({pair})\n"
        for name, pair in pairs.items()
    )
    return _TESTS.format(names, "\n".join(cases))


FILES = price("int(cents * (1 - percent / 100))") | {
    "test_price.py": _tests("label", label="label(5), '5 cents'"),
    ".gitignore": "__pycache__\n.pytest_cache\n",
}
_ROUNDED = "(cents * (100 - percent) + 50) // 100"
_ROUNDS, _FLOOR = "discounted(1000, 7), 930", "discounted(1000, 150), 0"
# All of these put their tests in one file, and most give a test the same name.
_NEW = "test_discount.py"
SOLUTIONS = {
    "whole": price(f"max(0, {_ROUNDED})")
    | {_NEW: _tests("discounted", rounds=_ROUNDS, is_never_negative=_FLOOR)},
    "partial": price(_ROUNDED)
    | {_NEW: _tests("discounted", rounds=_ROUNDS, again=_ROUNDS, once_more=_ROUNDS, idle="1, 1")},
    "breaking": price(f"max(0, {_ROUNDED})", unit="c"),
    "private": price(f"_floor({_ROUNDED})", above="def _floor(n):\n    return max(0, n)\n\n\n")
    | {_NEW: _tests("_floor", floor="_floor(-1), 0")},
    "deleting": price(_ROUNDED, unit="c") | {"test_price.py": _tests("label", idle="1, 1")},
    "idle": {},
}


def by_quality(request):
    """Plays the model that the request names. One with no solution is refused by its provider."""
    if (files := SOLUTIONS.get(request["model"])) is None:
        return Refusal(429, "You exceeded your current quota.", "insufficient_quota")
    if not request.get("tools") or any("output" in item for item in request["input"]):
        return [say(f"Round discounts\n\nAll tests pass, says <b>{request['model']}</b>.")]
    writes = (f"printf %s {shlex.quote(text)} > {name}" for name, text in files.items())
    return [shell("; ".join(["true", *writes]))]


def priced_models(provider, model, *names):
    """Adds models that cost more in the order given, and has the fake model play them."""
    model.will(*[by_quality] * 6 * len(names))
    return [
        provider.models.create(name=name, input_price=n, output_price=n, context_window=272_000)
        for n, name in zip((1, 10, 100, 1000), names, strict=False)
    ]
