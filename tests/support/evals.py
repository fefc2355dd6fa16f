"""A small project with a history to replay, and scripted models of known quality."""

from django.db import transaction

from agent_worker.environment.checks import Check
from agent_worker.replay.scoring import Expected
from agent_worker.scripted.replies import say, shell
from tests.support.git import commit, git
from webapp.evals.models import Eval, Run, Task
from webapp.evals.results import report_of
from webapp.evals.scheduling import new_thread
from webapp.providers.actions import scripted_model
from webapp.repos.models import Repository
from webapp.threads import record
from webapp.threads.models import OF_EVALS, Thread, ThreadKind
from webapp.workers.claiming import run_turn

UNITTEST = "python3 -B -m unittest discover -s tests -t ."
TEST = """\
import unittest
from calc import {name}


class Test(unittest.TestCase):
    def test_{name}(self):
        self.assertEqual({name}({arguments}), {result})
"""
CALC = "def neg(a):\n    return -a\n\n\ndef add(a, b):\n    return a - b\n"
ADDS = CALC.replace("a - b", "a + b  # GIVEAWAY")
FIX_ADD = "sed -i 's/a - b/a + b/' calc.py"
ADD_MUL = "printf 'def mul(a, b):\\n    return a * b\\n' >>calc.py"
# The pattern does not match itself, wherever the command is written down.
# Nor does it match anything in the lent packages, which are searched too if they are under /tmp.
SEARCH = """
look() { grep -a -o -h 'GIVEAWA[Y][-a-z]*' "$@" 2>/dev/null; }
for folder in . $(find . -mindepth 2 -name .git -printf '%h\\n'); do
    git -C "$folder" cat-file --batch-all-objects --batch | look
    git -C "$folder" for-each-ref | look
done
look -r /workspace ~ /opt/treadle /tmp
echo "searched $(git rev-list --all --count) commits"
"""


def a_test(name, arguments, result):
    return {f"tests/test_{name}.py": TEST.format(name=name, arguments=arguments, result=result)}


def change(folder, message, files):
    commit(folder, files)
    git(folder, "commit", "-q", "--amend", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def fix_add(origin):
    """Adds the project, and then a change that is a case. Returns that one's id."""
    first = {"calc.py": CALC, "tests/__init__.py": ""} | a_test("neg", "1", -1)
    change(origin, "Start the calculator", first)
    git(origin, "branch", "before")
    return change(origin, "Make add add", {"calc.py": ADDS} | a_test("add", "2, 3", 5))


def merge_mul(origin):
    git(origin, "switch", "-qc", "GIVEAWAY-branch")
    calc = f"{(origin / 'calc.py').read_text()}\n\ndef mul(a, b):\n    return a * b\n"
    change(origin, "Add mul(a, b)", {"calc.py": calc} | a_test("mul", "2, 3", 6))
    git(origin, "switch", "-q", "-")
    git(origin, "merge", "-q", "--no-ff", "--no-edit", "GIVEAWAY-branch")
    return git(origin, "rev-parse", "HEAD")


def plays(**models):
    """Returns an answer for any request: the named model's one command, and then "Done"."""

    def answer(request):
        if any("output" in item for item in request["input"]):
            return [say("Done.")]
        script = models[request["model"]]
        step = script(str(request["input"])) if callable(script) else script
        return [shell(step)] if isinstance(step, str) else step

    return answer


def solves(prompt):
    return ADD_MUL if "Add mul" in prompt else FIX_ADD


def queued():
    return list(Thread.objects.filter(status="queued", kind__in=OF_EVALS).order_by("created_at"))


def drive(evaluation, until=lambda: False):
    """Works as a worker would until nothing is queued, and returns the eval's report."""
    while (threads := queued()) and not until():
        run_turn(str(threads[0].pk))
    return report_of(Eval.objects.get(pk=evaluation.pk))


def with_cases(evaluation, count):
    """Ends the search as if it had found this many cases."""
    search = record.lock(evaluation.search)
    task = Task(prompt="Fix it", checks=[Check("true")], expected=Expected()).model_dump_json()
    for number in range(count):
        case = evaluation.candidates.create(
            thread=search,
            commit=f"{number + 1:040}",
            parent=f"{number:040}",
            committed_at=search.created_at,
            verdict="case",
            sealed_subject=search.key.seal("A change"),
            sealed_task=search.key.seal(task),
        )
        Run.objects.bulk_create(Run(case=case, model=each) for each in evaluation.entrants.all())
    record.end_turn(search, "completed")
    return evaluation


def stopped_eval():
    """Stores an eval that has something of everything to show, without running it."""
    repository = Repository.objects.latest("pk")
    user = repository.team.memberships.earliest("pk").user
    made = Eval(team=repository.team, repository=repository, created_by=user, payer=user, wanted=5)
    search = new_thread(made, ThreadKind.CASE_SEARCH, "Eval: finding cases")
    search.model = scripted_model(made.team)
    search.save()
    search.turn = search.turns.create(started_by=user)
    made.search, made.state, made.why_stopped = search, "stopped", "Ann stopped it."
    made.save()
    provider = search.model.provider
    made.entrants.set(provider.models.create(name=name) for name in ("large-model", "small-model"))
    with transaction.atomic():
        search.save()
        with_cases(made, 5)
    results = ["solved", "solved", "solved", "unsolved", "solved", "error", "waiting", "waiting"]
    for run, result in zip(made.runs(), results, strict=False):
        made.runs().filter(pk=run.pk).update(result=result, seconds=95)
    made.candidates.filter(pk=made.candidates.latest("pk").pk).update(verdict="no_tests")
