from uuid import uuid4

from webapp.lib.db.lookups import OneOf
from webapp.threads.models import Thread


def test_one_of_finds_what_in_finds(start):
    one, two, _ = start(), start(), start()
    for ids in ([], [one.pk], [two.pk, *(uuid4() for _ in range(2000)), one.pk]):
        assert {*Thread.objects.filter(OneOf("pk", ids))} == {*Thread.objects.filter(pk__in=ids)}
        assert not Thread.objects.filter(OneOf("lease", ids))
    assert Thread.objects.filter(OneOf("pk", [one.pk, two.pk])).update(zdr=True) == 2
