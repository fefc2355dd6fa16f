from webapp.lib.db.prepared import any_where
from webapp.lib.periodic import every
from webapp.saved_tasks import pausing, scheduling
from webapp.saved_tasks.models import Run


@every(2)
def fire_schedules() -> None:
    scheduling.follow_corrected_clock()
    scheduling.fire_due()


@every(5)
def count_failures() -> None:
    if any_where(Run, awaits_count=True):
        pausing.count_failures(Run.objects.all())


@every(60)
def check_owners() -> None:
    for saved in pausing.active_saved_tasks():
        pausing.pause_if_owner_is_out(saved)
