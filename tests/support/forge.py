"""What people do in one repository on Gitea."""

import itertools

from agent_worker.scripted.replies import say, shell
from tests.support import eventually

FILES = {"greet.py": 'print("hello")\n', ".gitea/pull_request_template.md": "## Why\n\n## Risk\n"}


def change(script, answer="Done.", title="Greet the world"):
    """The model's part in a turn that ends in a pull request."""
    return [shell(script)], [say(answer)], [say(f"{title}\n\n## Why\nAsked by @ann. Fixes #9")]


class Shop:
    def __init__(self, gitea, bot, bot_may="write"):
        self.gitea, self.bot = gitea, bot
        self.maintainer = gitea.regular("maintainer")
        self._people = (gitea.regular(f"person{n}-") for n in itertools.count())
        self.name = gitea.repository(self.maintainer, FILES, {bot: bot_may}, private=False)

    def call(self, method, path, by=None, **body):
        api = self.gitea.api(by or self.maintainer)
        reply = api.request(method, f"/repos/{self.name}/{path}", json=body or None)
        return reply.json() if reply.content else None

    def person(self, may=""):
        account = next(self._people)
        if may:
            self.call("PUT", f"collaborators/{account.login}", permission=may)
        return account

    def issue(self, body="It should greet the world.", by=None):
        return self.call("POST", "issues", by, title="Wrong greeting", body=body)["number"]

    def label(self, number):
        self.call("POST", f"issues/{number}/labels", labels=["treadle"])

    def relabel(self, number):
        (label,) = self.call("GET", f"issues/{number}/labels")
        self.call("DELETE", f"issues/{number}/labels/{label['id']}")
        self.label(number)

    def comment(self, number, body, by=None):
        return self.call("POST", f"issues/{number}/comments", by, body=body)

    def review(self, number, *comments, body="", event="COMMENT", by=None):
        lines = [{"path": "greet.py", "new_position": 1, "body": text} for text in comments]
        self.call("POST", f"pulls/{number}/reviews", by, event=event, body=body, comments=lines)

    def bot_comments(self, number):
        comments = self.call("GET", f"issues/{number}/comments")
        return [each["body"] for each in comments if each["user"]["login"] == self.bot.login]

    def bot_replies(self, number):
        reviews = self.call("GET", f"pulls/{number}/reviews")
        found = [self.call("GET", f"pulls/{number}/reviews/{r['id']}/comments") for r in reviews]
        ours = [c for each in found for c in each if c["user"]["login"] == self.bot.login]
        return [each["body"] for each in sorted(ours, key=lambda each: each["id"])]

    def pulls(self):
        return sorted(self.call("GET", "pulls?state=all"), key=lambda each: each["number"])

    def listed(self, path):
        """Every page of a list."""
        pages = (self.call("GET", f"{path}?state=all&page={n}") for n in itertools.count(1))
        return [each for page in itertools.takewhile(bool, pages) for each in page]

    def commits(self, branch):
        """Those that main lacks, newest first."""
        return self.call("GET", f"commits?sha={branch}&not=main&stat=false")

    def merge(self, number, style="squash"):
        api, path = self.gitea.api(self.maintainer), f"/repos/{self.name}/pulls/{number}"
        api.patch(path, json={"title": "Ready"})  # Gitea merges no draft.
        eventually(lambda: api.get(path).json()["mergeable"])
        api.post(f"{path}/merge", json={"Do": style, "delete_branch_after_merge": True})
