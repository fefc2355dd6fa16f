"""What people do in one project on the fake GitLab, all through python-gitlab."""

from tests.support.gitlab_state import places_in
from webapp.forges.gitlab import GitLab

SECRET = "hook-secret"


class GitLabStage:
    """A project of Alice's group, on which Treadle and Bob may write and Rita may read."""

    is_gitea = False

    def __init__(self, server, files=None, *, bot_may="write", private=True):
        self.server = server
        names = ("alice", "bob", "rita", "bot")
        self.alice, self.bob, self.rita, self.bot = map(server.user, names)
        rights = {self.bob: "write", self.rita: "read", self.bot: bot_may}
        files = files or {"a.py": "1\n"}
        self.repo = server.repository(self.alice, files, rights, private=private)
        self.state = server.find(self.repo)
        self.forge = GitLab(server.url, self.bot.token, SECRET)
        self.admin_forge = GitLab(server.url, self.alice.token, SECRET)

    def project(self, account=None):
        return self.server.project(account or self.alice, self.state.id)

    def at(self, ref, account=None):
        project = self.project(account)
        return (project.mergerequests if ref.sign == "!" else project.issues).get(ref.number)

    def open_issue(self, body=None, by=None, **fields):
        fields = {"title": "Crash"} | ({"description": body} if body else {}) | fields
        return self.project(by or self.rita).issues.create(fields).iid

    def open_pull(self, branch="treadle/fix", *, draft=False):
        self.server.add_files(self.alice, self.repo, {"b.py": "1\n2\n3\n"}, new_branch=branch)
        opened = self.forge.open_pull(self.repo, branch, "main", "Fix", "Why", draft=draft)
        return self.forge.pull(self.repo, opened.number)

    def close(self, number):
        self.project().issues.update(number, {"state_event": "close"})

    def label(self, account, number):
        self.project(account).issues.update(number, {"labels": ["treadle"]})

    def unlabel(self, account, number):
        self.project(account).issues.update(number, {"labels": ""})

    def comment(self, account, ref, body, **fields):
        return self.at(ref, account).notes.create({"body": body} | fields)

    def comments_by(self, account, ref):
        threads = self.at(ref).discussions.list(get_all=True)
        notes = (note for each in threads for note in each.attributes["notes"])
        own = (note for note in notes if note["author"]["username"] == account.login)
        return [note["body"] for note in own if not note["system"]]

    def review(self, account, number, event, lines, body="See these", path="b.py"):
        """Submits a review as GitLab's page does. Without an event it stays a private draft."""
        if event is None:
            return
        request = self.project(account).mergerequests.get(number)
        version = request.diffs.get(request.diffs.list(get_all=True)[0].id)
        (diff,) = (each for each in version.diffs if each["new_path"] == path)
        old_lines = {new: old for old, new in places_in(diff["diff"])}
        at = {f"{n}_sha": getattr(version, f"{n}_commit_sha") for n in ("base", "start", "head")}
        at |= {"position_type": "text", "old_path": diff["old_path"], "new_path": path}
        for line, text in lines.items():
            position = at | {"new_line": line, "old_line": old_lines[line]}
            request.discussions.create({"body": text, "position": position})
        if body:
            request.notes.create({"body": body})
        if event == "APPROVE":
            request.approve()
        else:
            said = "requested changes" if event == "REQUEST_CHANGES" else "left review comments"
            noteable = self.state.merge_requests[number]
            self.server.add_note(self.state, noteable, account, said, system=True)

    def request_review(self, account, number, reviewer):
        self.project(account).mergerequests.update(number, {"reviewer_ids": [int(reviewer.id)]})

    def merge(self, number):
        self.project().mergerequests.get(number).merge()

    def set_status(self, account, commit, name, state, url=None):
        state = "failed" if state in ("failure", "error") else state
        fields = {"name": name, "state": state, "target_url": url}
        self.project(account).commits.get(commit, lazy=True).statuses.create(fields)

    def statuses(self, commit):
        manager = self.project().commits.get(commit, lazy=True).statuses
        listed = manager.list(stage="external", get_all=True)
        states = {"failed": "failure"}
        return {
            each.name: (states.get(each.status, each.status), each.target_url, each.description)
            for each in listed
        }

    def rename(self, new):
        self.server.rename(self.repo, new)

    def a_moment_later(self):
        """Returns a time that GitLab tells from all earlier changes."""
        self.server.wait(62)
        return self.server.now().replace(microsecond=0)

    def activity(self, ref, since=None):
        issue = self.forge.issue(self.repo, ref)
        return self.forge.activity(self.repo, issue, since or issue.created_at)
