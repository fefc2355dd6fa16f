import pytest

from agent_worker.scripted.replies import say, shell
from tests.support.model import API_KEY
from webapp import sealing
from webapp.environments.models import Environment
from webapp.operations import keys
from webapp.oversight.models import Flag, Review
from webapp.oversight.scanning import scan_due
from webapp.oversight.search.matches import every_match
from webapp.threads.models import Thread


@pytest.fixture
def back_to_old_key(settings, monkeypatch, tmp_path):
    monkeypatch.setattr(settings.CONFIG, "home", tmp_path)
    settings.SECRET_KEY = old = settings.SECRET_KEY

    def go_back():
        settings.SECRET_KEY = old
        sealing.instance_key.cache_clear()

    yield go_back
    go_back()


def test_all_opens_under_the_new_key_alone_even_after_a_second_run(
    start, work, model, team, provider, repository, monkeypatch, request
):
    Environment.objects.create(repository=repository, secrets={"TOKEN": "for-the-setup"})
    team.slack_connections.create(bot_token="xoxb-kept")
    model.will([shell("git reset --hard")], [say("Done.")])
    thread = work(start("Repair the zeppelin"))
    scan_due()
    Flag.objects.update(approved=True)
    before = list(Review.objects.values_list("read_to", "flags_raised"))
    go_back = request.getfixturevalue("back_to_old_key")
    monkeypatch.setenv("TREADLE_SECRET_KEY", "the old one")

    new = keys.rotate().read_text()
    go_back()
    with pytest.raises(sealing.WrongKey):
        keys.require_right_key()
    assert keys.rotate().read_text() == new

    scan_due()
    assert Thread.objects.get().title == "Repair the zeppelin"
    provider.refresh_from_db()
    assert provider.api_key == API_KEY
    assert team.slack_connections.get().bot_token == "xoxb-kept"
    assert Environment.objects.get().secrets == {"TOKEN": "for-the-setup"}
    assert list(every_match(team, {"q": "zeppelin"})) == [thread]
    assert list(Review.objects.values_list("read_to", "flags_raised")) == before
