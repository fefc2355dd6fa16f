"""A service that a repository's CI names runs for its tasks, with no human step."""

from agent_worker.rules import Rules
from agent_worker.scripted.replies import say, shell
from tests.support import program
from tests.support.git import commit
from tests.support.threads import error, finished
from webapp.environments.effective import report_of

WORKFLOW = """\
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    services:
      db:
        image: postgres:16
        ports: ["5544:5432"]
        env: {POSTGRES_USER: shop, POSTGRES_PASSWORD: "it's p@ss", POSTGRES_DB: shop_test}
    steps:
      - run: make test
"""
MAKEFILE = """test:\n\tpsql "$$DATABASE_URL" -c 'select 1'\n"""
WHERE = "select current_user, current_database(), inet_server_port(), to_regclass('notes')"


def test_each_task_has_its_own_database_and_none_of_it_is_in_the_diff(
    settings, origin, repository, model, start
):
    program("/usr/lib/postgresql/*/bin/initdb", "/usr/bin/initdb")
    settings.CONFIG = settings.CONFIG.model_copy(update={"automatic_setup": True})
    commit(origin, {".github/workflows/ci.yml": WORKFLOW, "Makefile": MAKEFILE})

    model.will([shell("psql -c 'create table notes ()' && echo a >note")], [say("Done.")])
    first = finished(start())
    assert report_of(repository).missing == []
    assert (first.status, first.checks) == ("completed", "passed"), error(first)
    assert first.patch().count(b"diff --git") == 1

    model.will([shell(f'psql -Atc "{WHERE}"')], [say("Done.")])
    finished(start(rules=Rules(mode="read-only")))
    assert model.outputs()[-1].endswith("shop|shop_test|5544|\n")
