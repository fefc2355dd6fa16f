from unittest.mock import patch

from agent_worker.events import Notice
from webapp.oversight import scanning
from webapp.oversight.models import Review


def test_a_thread_that_another_worker_has_scanned_meanwhile_is_not_read_again(recorded):
    threads = {recorded(Notice(text="Hello")).pk for _ in range(2)}
    Review.objects.update(due=True, read_to=0)
    scan = scanning.scan

    def scan_beside_another_worker(review):
        for other in Review.objects.filter(due=True).exclude(pk=review.pk):
            scan(other)
        return scan(review)

    with (
        patch.object(scanning, "scan", scan_beside_another_worker),
        patch.object(scanning, "read_batch", wraps=scanning.read_batch) as read,
    ):
        scanning.scan_due()
    assert sorted(each.args[0].pk for each in read.call_args_list) == sorted(threads)
    assert not Review.objects.filter(due=True)
