import shutil

from agent_worker.scripted.replies import say, shell, think
from tests.support.model import PNG, extends
from tests.support.threads import causes, events
from webapp.threads.forking import fork_thread


def test_a_fork_has_the_history_and_files_of_its_turn_and_stands_alone(
    client, member, model, start, work, follow_up, settings
):
    model.will([think("Hm."), shell("echo 1 > file")], [say("One.")])
    model.will([say("Notes.")], [shell("echo 2 >> file")], [say("Two.")])
    source = follow_up(follow_up(work(start(images=[PNG])), "/compact"), "Second")
    first = source.turns.order_by("pk").first()
    fork = fork_thread(member, source, first.last_event)
    assert source.patch().endswith(b"+1\n+2\n")
    shutil.rmtree(settings.MEDIA_ROOT / "threads" / str(source.pk))

    model.will([shell("echo other >> file")], [say("Forked.")])
    fork = follow_up(fork, "Another way")
    assert fork.patch().endswith(b"+1\n+other\n")
    assert extends(model.requests[-1], model.requests[1] | {"prompt_cache_key": str(fork.pk)})
    assert [event.text for event in events(fork, "agent_message")] == ["One.", "Forked."]
    assert causes(fork) == ["fork", ""]

    client.force_login(member)
    [name] = events(fork, "user_message")[0].images
    assert client.get(f"/tasks/{fork.pk}/images/{name}").content == PNG
    assert client.get(f"/tasks/{fork.pk}/images/{fork.checkpoint.patch_file}").status_code == 404
    assert fork_thread(member, fork, first.last_event).patch().endswith(b"@@\n+1\n")
