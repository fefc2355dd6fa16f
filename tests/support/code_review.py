"""A small project with a change that breaks it, and what a reviewing model says of that."""

from agent_worker.scripted.replies import call, say
from tests.support.git import commit, git
from webapp.forges.protocol import Pull

PRICES = "def total(prices):\n    return sum(prices)\n\n\ndef tax(net):\n    return net / 5\n"
BROKEN = PRICES.replace("sum(prices)", "sum(prices[1:])")
SCRATCH = "import prices\nassert prices.total([1, 2]) == 3\n"
CLEAN = [say("No findings.")]


def report(**given):
    usual = {"path": "prices.py", "start_line": 2, "severity": "blocking"}
    usual |= {"title": "The first price is dropped", "why": "The slice skips it."}
    return call("report_finding", **usual | given)


def push(origin, files, branch="work"):
    """Commits to a branch, which begins at trunk if it is new. Returns its pull request."""
    exists = git(origin, "branch", "--list", branch)
    git(origin, "checkout", "-q", *([branch] if exists else ["-b", branch]))
    head = commit(origin, files)
    git(origin, "checkout", "-q", "trunk")
    return pull_of(head, branch)


def pull_of(head, branch="work"):
    about = {"number": 7, "title": "Tidy the totals", "body": "Only a tidy-up.", "url": ""}
    branches = {"head_branch": branch, "head_commit": head, "base_branch": "trunk"}
    return Pull(**about, **branches, state="open", draft=False, from_fork=False)
