"""Run in Django's shell on a kept home. It opens all that is sealed, and prints what it found."""

import json

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db.models import BinaryField
from django.test import Client

from webapp.accounts.actions import ensure_owner
from webapp.accounts.models import Team
from webapp.environments.models import Environment
from webapp.operations.archive import stored_files
from webapp.oversight.review.exports import json_lines
from webapp.oversight.search.matches import every_match
from webapp.providers.models import Provider
from webapp.repos.models import Repository
from webapp.threads.models import Thread
from webapp.threads.record import read_events

call_command("migrate", verbosity=0)
assert set(Team.objects.values_list("pause_dollars", "pause_tokens")) == {(30, 10_000_000)}
assert Provider.objects.get().protocol == "responses"
assert Environment.objects.get().automatic == "off"
threads = {thread.pk: thread for thread in Thread.objects.all()}
kinds = {(bool(thread.erased_at), thread.kind) for thread in threads.values()}
assert kinds == {(False, "task"), (True, "trial")}  # The test has made the erased one a trial.
for table in apps.get_models():
    for row in table.objects.all():
        for field in table._meta.fields:
            sealed = isinstance(field, BinaryField) and getattr(row, field.name)
            if sealed and field.name != "wrapped_key":
                threads[getattr(row, "thread_id", row.pk)].key.open(sealed)

client = Client(headers={"Host": settings.ALLOWED_HOSTS[0]})
client.force_login(ensure_owner())
for thread in threads.values():
    assert client.get(thread.get_absolute_url()).status_code == 200
    if not thread.erased_at:
        assert len(read_events(thread, 0)) == thread.last_event > 0
        assert all(json.loads(line) for line in json_lines(thread))
        for name in stored_files(f"threads/{thread.pk}/"):
            thread.read_file(name.rpartition("/")[2])

found = {
    "api_key": Provider.objects.get().api_key,
    "token": Repository.objects.get().token,
    "secrets": Environment.objects.get().agent_secrets,
    "mcp": [each.target for each in Repository.objects.get().mcp_servers.all()],
    "search": [str(each.pk) for each in every_match(Team.objects.get(), {"q": "notes"})],
}
print(json.dumps(found))
