"""A person who uses every feature that takes content, and puts a word into each.

Each kind of content gets the word with its own ending, so that a find names its source.
"""

import base64
import re

import httpx
from websockets.sync.client import connect

from agent_worker.scripted.replies import Refusal, call, say, shell
from tests.support import eventually
from tests.support.code_review import report
from tests.support.evals import FIX_ADD
from tests.support.git import commit, git
from tests.support.install import Install
from tests.support.model import PNG, Held, escalated
from tests.support.slack import MENTION, shown
from tests.webapp.cli.test_shell import shell as terminal

SERVE = "python3 -m http.server 8000"
ADD_TEST = """printf 'import calc, unittest
class Test(unittest.TestCase):
    def test_{0}(self): assert calc.one() == 1
' > tests/test_{0}.py; echo 'def one(): return 1' >> calc.py"""


class Person:
    def __init__(self, install, url, token, session):
        self.url, self.token, self.session = url, token, session
        headers = {"Authorization": f"Bearer {token}"}
        options = {"headers": headers, "timeout": 120, "trust_env": False}
        self.http = install.enter_context(httpx.Client(base_url=f"{url}/api/v1/", **options))

    def send(self, method, path, /, headers=None, **body):
        response = self.http.request(method, path, json=body or None, headers=headers)
        assert response.is_success, response.text
        return response.json()

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, /, **body):
        return self.send("POST", path, **body)

    def wait(self, task):
        self.http.get(f"tasks/{task}/stream?until=idle")
        return self.get(f"tasks/{task}")

    def watch(self, task):
        address = f"{self.url.replace('http', 'ws')}/ws/tasks/{task}/?after=0"
        cookie = {"Cookie": f"treadle_session={self.session}"}
        return connect(address, origin=self.url, additional_headers=cookie, proxy=None)

    def preview(self, task, path):
        """Enters the task's preview as a browser does, and fetches a page."""

        def fetch(url, cookie):
            url = httpx.URL(url)
            headers = {"Host": url.netloc.decode(), "Cookie": cookie}
            headers["Sec-Fetch-Site"] = "same-origin"
            return httpx.get(self.url + url.raw_path.decode(), headers=headers, trust_env=False)

        door = fetch(f"{self.url}/tasks/{task}/previews/8000/", f"treadle_session={self.session}")
        ticket = httpx.URL(door.headers["location"])
        cookie = fetch(ticket, "").headers["set-cookie"].partition(";")[0]
        return fetch(ticket.join(path), cookie).text


class Planting:
    def __init__(self, person, model, word, repository, checkout):
        self.person, self.model, self.word = person, model, word
        self.repository, self.checkout = repository, checkout
        self.shown = {}
        """The paths of the API at which it can be read, each with the kinds that it shows."""

    @property
    def laptop(self):
        client = Install(self.checkout)
        client.env |= {"TREADLE_URL": self.person.url, "TREADLE_TOKEN": self.person.token}
        return client

    def note(self, task, /, **kinds):
        self.shown |= {f"tasks/{task}/{p}".removesuffix("/task"): k for p, k in kinds.items()}

    def work_in_a_sandbox(self):
        word, person = self.word, self.person
        make = f"git reset --hard; echo {word}_home > ~/note; echo {word}_page > index.html"
        make += f"; echo {word}_file > /tmp/{word}_name.txt; echo {word}_ignored > ignored.log"
        answer = f"{word}_live and then [a report](/tmp/{word}_name.txt)"
        serve = call("exec_command", cmd=SERVE, yield_time_ms=50)
        self.model.will([shell(make), serve], held := Held([say(answer)], before="then"))
        image = base64.b64encode(PNG + f"{word}_image".encode()).decode()
        asked = {"repository": self.repository, "prompt": f"{word}_prompt", "images": [image]}
        task = person.post("tasks", headers={"Idempotency-Key": f"{word}_key"}, **asked)["id"]
        with person.watch(task) as page:
            eventually(lambda: f"{word}_live" in page.recv(60))
        held.release.set()
        (attachment,) = person.wait(task)["attachments"]
        self.shown[f"tasks/{task}/attachments/{attachment['id']}"] = "file"

        eventually(lambda: person.get(f"tasks/{task}/previews")["items"])
        assert f"{word}_page" in person.preview(task, f"/?{word}_query")
        with terminal(self.laptop, task) as window:
            assert f"{word}_home" in window.type(f"cat ~/note # {word}_typed\r")
            window.type("exit 0\r", until="exit\r\n")
            assert window.process.wait(60) == 0

        (self.checkout / "local.txt").write_text(f"{word}_local\n")
        self.model.will([escalated(f"echo {word}_asked", "docs.example.test")])
        options = ("--thread", task, "--include-changes", "--approvals", "on-request")
        assert self.laptop.json("run", *options, "Go on")["outcome"] == "waiting"
        (self.checkout / "local.txt").unlink()
        person.send("PUT", f"tasks/{task}/file", path=f"{word}_path", text=f"{word}_edit\n")
        person.post(f"tasks/{task}/comments", path="index.html", line=1, text=f"{word}_comment")
        person.post(f"oversight/tasks/{task}/notes", text=f"{word}_note")
        self.shown[f"oversight/tasks/{task}"] = "note"
        self.note(task, task="prompt asked", events="live name typed", comments="comment")
        self.note(task, diff="page path edit local")

    def compare_attempts(self):
        def attempt(request):
            has_run = any("output" in item for item in request["input"])
            return [say("Done.") if has_run else shell(ADD_TEST.format(f"{self.word}_test"))]

        self.model.will(*[attempt] * 4)
        asked = {"repository": self.repository, "prompt": f"{self.word}_race", "attempts": 2}
        task = self.person.post("tasks", **asked)["id"]
        eventually(lambda: self.person.get(f"tasks/{task}/comparison")["state"] == "ranked", 120)
        self.note(task, task="race", comparison="test")

    def review_a_branch(self):
        git(self.checkout, "checkout", "-qb", f"{self.word}_branch")
        commit(self.checkout, {"prices.py": f"# {self.word}_unpushed\nprice = 1\n"})
        finding = report(title=f"{self.word}_finding", command=f"echo {self.word}_shown; false")
        self.model.will([finding], [say(f"{self.word}_summary")])
        task = self.laptop.json("review")["thread"]
        self.note(task, task="branch finding shown summary")

    def run_an_eval(self):
        self.model.will([shell(f"{FIX_ADD} # {self.word}_replay")], [say("Done.")])
        made = self.person.post("evals", repository=self.repository, models=["test-model"], last=1)
        path = f"evals/{made['id']}"
        eventually(lambda: self.person.get(path)["state"] != "running", 120)
        (run,) = self.person.get(path)["cases"][0]["runs"]
        self.shown[path] = ""
        self.note(run["task"], events="replay")

    def call_a_webhook(self, *answers):
        """Starts a saved task, which is a setting and so has no word in its own prompt."""
        saved = {"name": f"Alert {self.repository}", "prompt": "Look into the alert"}
        saved = self.person.post("saved-tasks", **saved, repositories=[self.repository])["id"]
        hook = self.person.post(f"saved-tasks/{saved}/webhook", scheme="bearer")
        self.model.will(*answers)
        headers = {"Authorization": f"Bearer {hook['secret']}"}
        address = f"{self.person.url}/hooks/saved/{saved}/"
        self.person.post(address, headers=headers, alert=f"{self.word}_alert")
        (run,) = self.person.get(f"saved-tasks/{saved}/runs")["items"]
        self.note(run["task"], events="alert")
        return self.person.wait(run["task"])

    def ask_in_slack(self, slack):
        self.model.will([say(f"{self.word}_reply")], Refusal(403, f"{self.word}_error"))
        slack.say(slack.add_person("ann"), f"{MENTION} {self.word}_slack")
        eventually(lambda: any(f"{self.word}_reply" in shown(each) for each in slack.posted()), 90)
        task = self.person.get("tasks")["items"][0]["id"]
        self.person.post(f"tasks/{task}/messages", prompt="Fail now")
        self.person.wait(task)
        self.note(task, task="slack error", events="reply")

    def read_back(self, person):
        found = {}
        for path, kinds in self.shown.items():
            text = person.http.get(path).content.decode(errors="replace")
            assert set(kinds.split()) <= set(re.findall(f"{self.word}_([a-z]+)", text)), text
            found[path] = text.replace(person.url, "")
        return found
