"""SQLite plans without statistics, so a plan for one task is also the plan for 100,000."""

from django.db import connection


def plans(client, address):
    found = []

    def explain(execute, sql, parameters, *rest):
        if sql.lstrip().startswith("SELECT"):
            asked = f"EXPLAIN QUERY PLAN {sql.replace('%s', '?')}"
            found.extend(row[3] for row in connection.connection.execute(asked, parameters or ()))
        return execute(sql, parameters, *rest)

    with connection.execute_wrapper(explain):
        assert client.get(address).status_code == 200
    return [line for line in found if " threads_thread" in line]


def test_opening_a_task_or_the_list_reads_no_whole_table_of_tasks(client, owner, start):
    client.force_login(owner)
    for address in (start().get_absolute_url(), "/", "/?q=cart"):
        assert {line.split()[0] for line in plans(client, address)} == {"SEARCH"}, address


def test_a_search_finds_undecided_attempts_by_their_index(client, owner, start):
    client.force_login(owner)
    start()
    assert any("thread_undecided" in line for line in plans(client, "/?q=cart"))
