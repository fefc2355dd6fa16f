import base64
import json
import re
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
from django.core.files.storage import default_storage

from agent_worker.events import Attachment
from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from tests.support.model import PNG
from tests.support.threads import causes
from webapp.api import present
from webapp.cli.attachments import save_all
from webapp.cli.local import Local
from webapp.cli.remote import Remote
from webapp.cli.results import summary
from webapp.operations.backup import back_up
from webapp.oversight.review import exports
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.render.markdown import markdown

PAGE = b"<script>alert(1)</script>\n"
MAKE = f"""base64 -d <<<{base64.b64encode(PNG).decode()} >/tmp/after.png
echo '{PAGE.decode().strip()}' >/tmp/report.html"""
ANSWER = "![after](/tmp/after.png) [the report](/tmp/report.html) ![lost](/tmp/lost.png)"


def test_what_an_answer_hands_over_is_everywhere_and_goes_with_the_task(
    start, work, follow_up, model, owner, viewer, outsider, client, tmp_path
):
    model.will([shell(MAKE)], [say(ANSWER)])
    thread = work(start())
    api, url = Api(viewer), thread.get_absolute_url()
    picture, report, lost = api.get(f"tasks/{thread.pk}")["attachments"]
    assert (picture["is_image"], lost["problem"]) == (True, "there is no such file")
    assert summary(present.task(thread))["attachments"] == [picture, report, lost]
    assert api.get(f"tasks/{thread.pk}/attachments")["items"] == [picture, report]

    client.force_login(viewer)
    page = client.get(url).text
    assert f'<img src="images/{picture["id"]}" alt="after">' in page
    assert f'href="attachments/{report["id"]}"' in page
    assert "lost.png is not attached: there is no such file" in page
    assert client.get(f"{url}images/{picture['id']}").content == PNG
    download = client.get(f"{url}attachments/{report['id']}")
    assert (download.content, download["Content-Type"]) == (PAGE, "application/octet-stream")
    assert download["Content-Disposition"] == 'attachment; filename="report.html"'
    assert client.get(f"{url}images/{report['id']}").status_code == 404
    assert client.get(f"{url}attachments/{thread.checkpoint.pack_file}").status_code == 404
    client.force_login(outsider)
    assert client.get(f"{url}attachments/{report['id']}").status_code == 404

    # An answer with no files has none, and the tools that the model sees stay as they were.
    fork = fork_thread(owner, thread, thread.last_event)
    model.will([say("Nothing more.")])
    thread = follow_up(thread)
    assert (present.task(thread).attachments, causes(thread)) == ([], ["first", "", ""])
    assert "browser" in [tool["name"] for tool in model.requests[-1]["tools"]]

    folder, task = tmp_path / "saved", present.task(thread)
    folder.mkdir()
    (folder / "after.png").write_text("mine")
    server = SimpleNamespace(
        get=lambda shape, path: shape.model_validate(api.get(path)),
        send=lambda method, path: api.send(method, path).content,
    )
    for backend in (Remote(server), Local(owner)):
        save_all(backend, task, folder)
        saved = {path.name: path.read_bytes() for path in folder.iterdir()}
        assert saved == {"after.png": b"mine", "after-2.png": PNG, "report.html": PAGE}

    records = [json.loads(line) for line in exports.json_lines(thread)]
    exported = [each["base64"] for each in records if each["record"] == "attachment"]
    assert [*map(base64.b64decode, exported)] == [PNG, PAGE]
    stored = thread.stored_path(report["id"])
    back_up(tmp_path / "backup.zip", with_key=False)
    assert b"alert" not in ZipFile(tmp_path / "backup.zip").read(f"storage/{stored}")

    erase_thread(owner, thread)
    assert not default_storage.exists(stored)
    assert api.send("GET", f"tasks/{thread.pk}/attachments/{report['id']}").status_code >= 400
    assert api.send("GET", f"tasks/{fork.pk}/attachments/{report['id']}").content == PAGE


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("![a](https://pictures.test/a.png)", ["https://pictures.test/a.png"]),
        ("[![a](//pictures.test/a.png)](https://site.test/)", ["https://site.test/"]),
        ("![a](data:image/png;base64,AAAA) ![b](file:///tmp/b.png) ![c](/logout/)", []),
        ('<img src="https://pictures.test/a.png"> ![d](images/abc)', []),
        ("![logo](/tmp/logo.svg)", ["attachments/attachment-1"]),
    ],
)
def test_no_image_is_loaded_but_an_attached_picture(text, links):
    html = markdown(text, [Attachment(target="/tmp/logo.svg", name="logo.svg", id="attachment-1")])
    assert "<img" not in html
    assert "!" not in html
    assert re.findall(r'href="(.*?)"', html) == links
