from typing import Any

from django.dispatch import receiver

from webapp.threads import signals
from webapp.threads.models import Thread


@receiver(signals.erased)
def erase_uploads(thread: Thread, **_: Any) -> None:
    thread.uploads.all().delete()
