"""A new table or sealed column is not overlooked by erasure, backup or key rotation."""

from django.apps import apps
from django.db import models

from tests.support.tables import DELETED, EMPTIED, KEPT, UNRELATED, columns, tables
from webapp import sealing
from webapp.operations.rows import SECRET_FIELDS
from webapp.threads.models import Thread

ADVICE = (
    "Erase a task's content in a receiver of `signals.erased`, and plant it in "
    "tests/support/planting.py. Then list the table or column in tests/support/tables.py."
)
FIELDS = [field for table in apps.get_models() for field in table._meta.fields]


def test_erasure_knows_every_table():
    ours = {each for each in apps.get_models() if each.__module__.startswith("webapp.")}
    listed = {*tables(DELETED), *tables(KEPT), *tables(UNRELATED)}
    assert {each for each in ours if not each._meta.proxy} == listed, ADVICE


def test_erasure_knows_every_sealed_column_of_a_row_that_stays():
    listed = {(table, f"sealed_{each}") for table in EMPTIED for each in EMPTIED[table].split()}
    staying = columns(models.BinaryField, tables(KEPT) + tables(UNRELATED))
    assert set(staying) == listed | {("threads_thread", "wrapped_key")}, ADVICE


def test_a_backup_can_tell_whose_each_sealed_column_is():
    """It leaves out the binary columns beside the id of a thread with ZDR."""
    binary = [each for each in FIELDS if isinstance(each, models.BinaryField)]
    named = [each for each in FIELDS if each.name.startswith(("sealed_", "wrapped_"))]
    assert binary == named
    assert {each.model for each in binary if not hasattr(each.model, "thread_id")} == {Thread}


def test_rotation_knows_every_field_that_is_sealed_under_the_secret_key():
    used = {type(each) for each in FIELDS if type(each).__module__ == sealing.__name__}
    assert used == set(SECRET_FIELDS)
    assert [each.model for each in FIELDS if each.name.startswith("wrapped_")] == [Thread]
