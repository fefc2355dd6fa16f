"""Picks out and carries out the requests that concern a code review: for one, or about one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from django.utils.functional import cached_property

from agent_worker.errors import TreadleError
from webapp.accounts.models import User
from webapp.forges.protocol import Activity, LineComment, Person, Review, ReviewRequested
from webapp.pulls import intent, prompts, review_wording
from webapp.pulls.actions.start import send_from_forge
from webapp.pulls.comments import report_on
from webapp.pulls.markdown import own_words, plain_line
from webapp.pulls.models import Trigger, Workflow
from webapp.pulls.replies import number_comments, owe_replies
from webapp.pulls.subject import Subject
from webapp.reviews.actions import MAX_REQUEST_CHARACTERS, review_pull
from webapp.reviews.models import latest_round, review_of_pull
from webapp.reviews.report import report_of
from webapp.threads.models import Thread

ASKED, QUESTION = "code review", "question"
KINDS = (ASKED, Trigger.AUTOMATIC, QUESTION)


class Request(NamedTuple):
    key: str
    kind: str
    author: Person
    body: str = ""
    review: Review | None = None
    event: Activity | None = None
    """What the person did on the forge to ask."""


class _Posted(NamedTuple):
    """A finding, as a line comment of Treadle's account."""

    thread: Thread | None
    """None if another team's review wrote it."""
    number: int
    body: str


class ReviewRequests:
    def __init__(self, subject: Subject, workflow: Workflow, mention: re.Pattern[str]) -> None:
        assert subject.repository.connection
        self._subject, self._workflow, self._mention = subject, workflow, mention
        self._repository, self._connection = subject.repository, subject.repository.connection

    @property
    def thread(self) -> Thread | None:
        issue = self._subject.issue
        return review_of_pull(self._repository, issue.number) if issue.is_pull else None

    def automatic(self, key: str) -> Iterator[Request]:
        """Yields the request that a pull request makes by being opened or made ready."""
        issue = self._subject.issue
        if not (self._workflow.review_pulls and issue.is_open and (pull := self._subject.pull)):
            return
        if not (
            pull.draft or pull.from_fork or self._subject.is_by_a_bot(issue.author, issue.body)
        ):
            yield Request(key, Trigger.AUTOMATIC, issue.author)

    def requested(self, event: ReviewRequested) -> Iterator[Request]:
        # Where the account is a person's too, the request is for that person.
        is_ours = event.reviewer_id == self._connection.account_id
        is_human = not self._subject.is_by_a_bot(event.author, "")
        if is_ours and is_human and not self._connection.is_personal:
            yield Request(f"request {event.id}", ASKED, event.author, event=event)

    def read(self, mention: Request) -> Request:
        """Returns the mention, or the request for a code review that its words make it."""
        return mention._replace(kind=ASKED) if self._asks(mention.body) else mention

    def split(self, review: Review) -> tuple[list[Request], Review]:
        """Takes out of a person's review what is for the code review, and returns the rest too."""
        asking = [review.body] if self._asks(review.body) else []
        rest = review._replace(body="") if asking else review
        questions, others = [], []
        for comment in review.comments:
            posted = self._findings.get(comment.reply_to, [])
            if posted and not posted[-1].thread:
                continue
            if self._asks(comment.body):
                asking.append(f"{comment.body} ({plain_line(comment.path)}, line {comment.line})")
            elif not posted or intent.asks_for_fix(comment.body, self._mention):
                others.append(comment)
            elif not self._is_to_another(comment):
                questions.append(comment)
        found, key = [], f"review {review.id}"
        if asking:
            found.append(Request(f"{key} asks", ASKED, review.author, asking[0], event=review))
        if questions:
            asked = review._replace(comments=questions)
            found.append(Request(f"{key} replies", QUESTION, review.author, review=asked))
        return found, rest._replace(comments=others)

    def run(self, user: User, request: Request) -> Thread | None:
        """Carries out a request. Returns None if the head's review is done or under way already."""
        if request.review:
            return self._answer(user, request.review)
        pull = self._subject.pull
        assert pull
        before = latest_round(known) if (known := self.thread) else None
        focus = intent.review_focus(request.body, self._mention) or ""
        started = review_pull(user, self._repository, pull, focus[:MAX_REQUEST_CHARACTERS])
        report_on(started.thread, pull.ref)
        return None if started == before else started.thread

    def findings_for(self, request: Request) -> list[str]:
        """Returns the findings that a request for a change is about, as the forge has them."""
        comments = request.review.comments if request.review else []
        if posted := [f for each in comments for f in self._findings.get(each.reply_to, [])]:
            return list(dict.fromkeys(each.body.partition("\n")[2].strip() for each in posted))
        if not intent.asks_for_fix(request.body, self._mention) or intent.is_about_ci(request.body):
            return []
        if not ((thread := self.thread) and (report := report_of(thread))):
            return []
        told = review_wording.told_in(thread, self._own_activity())
        return [review_wording.in_full(each) for each in report.open if each.number in told.found]

    def _answer(self, user: User, review: Review) -> Thread:
        about = {each.id: self._findings[each.reply_to] for each in review.comments}
        thread = self.thread
        if thread is None or any(posted[-1].thread != thread for posted in about.values()):
            raise TreadleError("The review that made this finding was erased, so it cannot answer.")
        numbered = number_comments(thread, review.comments)
        numbers = {
            key: [f.number for f in all_ if f.thread == thread] for key, all_ in about.items()
        }
        text = prompts.about_replies(
            review.author.login, numbered, numbers, self._connection.handle
        )
        send_from_forge(user, thread, self._subject, text)
        owe_replies(thread, self._subject.issue.ref, numbered)
        return thread

    def _asks(self, body: str) -> bool:
        return self._subject.issue.is_pull and intent.review_focus(body, self._mention) is not None

    def _is_to_another(self, comment: LineComment) -> bool:
        said = own_words(comment.body).strip()
        return said.startswith("@") and not self._mention.search(said)

    def _own_activity(self) -> list[Activity]:
        account = self._connection.account_id
        return [each for each in self._subject.history if each.author.id == account]

    @cached_property
    def _findings(self) -> dict[str, list[_Posted]]:
        """Returns the findings in each conversation. On Gitea, those on one line share one."""
        reviews = self._repository.threads.filter(code_review__number=self._subject.issue.number)
        threads = reviews.in_bulk()
        found: dict[str, list[_Posted]] = {}
        for each in self._own_activity():
            if isinstance(each, Review):
                for comment in each.comments:
                    if named := review_wording.finding_in(comment.body):
                        posted = _Posted(threads.get(named[0]), named[1], comment.body)
                        found.setdefault(comment.reply_to, []).append(posted)
        return found
