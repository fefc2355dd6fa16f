"""Finds the requests to Treadle on an issue or a pull request, and handles each once."""

import re
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.models import User
from webapp.forges.protocol import (
    Comment,
    Labelled,
    MadeReady,
    NotFound,
    Person,
    Review,
    ReviewRequested,
)
from webapp.providers.models import offered_models
from webapp.pulls import ci_logs, fork_heads, intent, linking, prompts, review_requests
from webapp.pulls.actions.linking import acting_user, link
from webapp.pulls.actions.start import send_from_forge, start_on
from webapp.pulls.comments import commented_on, refuse
from webapp.pulls.markdown import mention_of, own_words, visible_text
from webapp.pulls.models import (
    RUNS_PERIOD,
    Delivery,
    Publication,
    PublishRetry,
    ReviewPost,
    Trigger,
    Workflow,
    workflow_of,
)
from webapp.pulls.replies import number_comments, owe_replies
from webapp.pulls.review_requests import Request, ReviewRequests
from webapp.pulls.subject import Subject
from webapp.pulls.tracking import note_pull
from webapp.pulls.wording import inert
from webapp.threads import record
from webapp.threads.models import Thread

CLOSED = "Treadle leaves a closed pull request alone. For more work, reopen it and ask again."

KEPT = "Your request is kept, and goes to the attempt that is picked."
REVIEWED = "Commit {} has been reviewed. To have it looked at again, say what to look for."


class RequestScanner:
    def __init__(self, delivery: Delivery) -> None:
        assert delivery.repository
        assert delivery.number
        self._delivery, self._repository = delivery, delivery.repository
        self._connection = connection = delivery.connection
        self._workflow = workflow_of(self._repository)
        self._subject = Subject(self._repository, delivery.ref)
        self._about: dict[str, Any] = {"repository": self._repository, **delivery.ref._asdict()}
        here = Publication.objects.filter(thread__repository=self._repository).order_by("pk")
        is_pull = self._subject.issue.is_pull
        self._publications = here.filter(number=delivery.number) if is_pull else here.none()
        self._for_issue = here.none() if is_pull else here.filter(issue=delivery.number)
        own = [] if connection.is_personal else [connection.account_login.removesuffix("[bot]")]
        self._mention = mention_of([connection.handle, *own])
        self._reviews = ReviewRequests(self._subject, self._workflow, self._mention)
        self._ci_logs: dict[str, str] = {}

    def take_requests(self) -> None:
        self._publications.update(due_at=timezone.now())
        taken = set(Trigger.objects.filter(**self._about).values_list("key", flat=True))
        for request in self._requests():
            if request.key not in taken:
                self._take(request)
        # It may have been pushed to, or closed.
        ReviewPost.objects.filter(thread=self._reviews.thread).update(due_at=timezone.now())

    def _requests(self) -> Iterator[Request]:
        subject, issue = self._subject, self._subject.issue
        attached = (self._repository.connected_at or timezone.now()).replace(microsecond=0)
        since = max(self._delivery.since, attached)
        is_new = issue.created_at >= since
        if is_new and self._calls(issue.author, issue.body) and not subject.from_fork:
            body = issue.body if issue.is_pull else ""
            yield self._reviews.read(Request("opened", "mention", issue.author, body))
        if is_new:
            yield from self._reviews.automatic("opened for review")
        for each in subject.activity(since):
            match each:
                case Labelled() if self._is_our_label(each):
                    yield Request(f"label {each.id}", "label", each.author)
                case Comment() if self._calls(each.author, each.body):
                    said = Request(f"comment {each.id}", "mention", each.author, each.body)
                    yield self._reviews.read(said._replace(event=each))
                case Review() if self._is_by_a_person(each):
                    for_the_review, rest = self._reviews.split(each)
                    yield from for_the_review
                    if self._is_for_us(rest):
                        key = f"review {each.id}"
                        yield Request(key, "review", each.author, rest.body, rest, event=each)
                case ReviewRequested():
                    yield from self._reviews.requested(each)
                case MadeReady():
                    yield from self._reviews.automatic(f"ready {each.id}")

    def _calls(self, author: Person, body: str) -> bool:
        if "@" not in body or self._subject.is_by_a_bot(author, body):
            return False
        return bool(self._mention.search(own_words(body)))

    def _is_our_label(self, event: Labelled) -> bool:
        issue, label = self._subject.issue, event.label
        if self._subject.is_by_a_bot(event.author, ""):
            return False
        ours = label.casefold() == self._workflow.label.casefold()
        return ours and label in issue.labels and issue.is_open and not issue.is_pull

    def _is_by_a_person(self, review: Review) -> bool:
        return not any(self._subject.is_by_a_bot(review.author, text) for text in _texts(review))

    def _is_for_us(self, review: Review) -> bool:
        ours = self._subject.issue.is_open and self._publications.filter(foreign=False).exists()
        asks = review.comments or (review.body.strip() and review.verdict != "approved")
        return bool(ours and asks) or any(self._calls(review.author, t) for t in _texts(review))

    def _take(self, request: Request) -> None:
        person = request.author
        code = linking.code_in(self._mention.sub("", own_words(request.body)))
        may = not code and self._subject.can_write(person)
        if may:
            self._subject.read_ahead()
            self._refresh_pulls()
            self._read_ci(request)
        is_unseen = may and self._is_on_unseen_head(request)
        with transaction.atomic():
            # One at a time, or a label and a mention that come together would make two tasks.
            Workflow.objects.select_for_update().get_or_create(repository=self._repository)
            fields = {"person_id": person.id, "login": person.login, "email": person.email}
            fields["kind"] = request.kind
            trigger, new = Trigger.objects.get_or_create(
                **self._about, key=request.key, defaults={"delivery": self._delivery, **fields}
            )
            if not new:
                return
            if code:
                trigger.outcome = link(self._connection, person, code)
            elif may:
                trigger.outcome = self._carry_out(request, trigger, is_unseen=is_unseen)
            else:
                trigger.outcome = (
                    f"Ignored. {self._subject.access_error or 'They have no write access.'}"
                )
            trigger.save()

    def _refresh_pulls(self) -> None:
        """Asks about the issue's pull requests, which may have been closed or reopened just now."""
        for each in self._for_issue.filter(state__in=("open", "closed")):
            assert each.number
            try:
                pull = self._repository.forge().pull(self._repository.name, each.number)
            except NotFound:  # Gitea lets an admin delete one.
                each.change(state="closed")
            else:
                note_pull(each, pull)

    def _is_on_unseen_head(self, request: Request) -> bool:
        """Says whether it would run a fork's commit that no writer is known to have seen."""
        pull = self._subject.pull
        if not (pull and pull.from_fork) or request.kind == review_requests.QUESTION:
            return False
        if self._publications.filter(Q(head=pull.head_commit) | Q(seen=pull.head_commit)).exists():
            return False
        return not fork_heads.saw_head(self._subject, request.event, _words(request))

    def _is_about_ci(self, request: Request) -> bool:
        is_a_task = self._subject.issue.is_pull and request.kind not in review_requests.KINDS
        return is_a_task and any(map(intent.is_about_ci, _words(request)))

    def _read_ci(self, request: Request) -> None:
        if self._is_about_ci(request) and (pull := self._subject.pull):
            repository = self._repository
            jobs = repository.forge().jobs(repository.name, pull.head_commit)
            masker = record.masker_for(Thread(team=repository.team, repository=repository))
            self._ci_logs = ci_logs.of_failed(repository, jobs, self._room(), masker)

    def _room(self) -> int:
        """Returns how much may be added to a request, whichever of the team's models gets it."""
        rooms = map(prompts.room_in, offered_models(self._repository.team))
        return min(rooms, default=prompts.MAX_CHARACTERS) // 2

    def _carry_out(self, request: Request, trigger: Trigger, *, is_unseen: bool) -> str:
        if self._subject.pull and self._subject.pull.state == "closed":
            self._refuse(None, CLOSED)
            return "Ignored: the pull request is closed."
        is_review = request.kind in review_requests.KINDS
        thread = self._reviews.thread if is_review else self._current_thread()
        if thread and thread.open_race:  # The lock makes a pick come wholly before or after this.
            thread = next(each for each in record.lock_task(thread) if each.listed)
        if request.kind == "label" and thread and (thread.open_race or thread).under_way:
            return "Ignored: a task is at work on it."
        goes_on = thread if request.kind != "label" else None
        try:
            if not goes_on:
                self._check_only_pull()
            user = acting_user(self._repository, request.author)
            if user is None:
                trigger.awaits_link = True
                self._refuse(thread, linking.invitation(trigger))
                return "Asked to link their account."
            self._check_cap()
            if is_unseen and (pull := self._subject.pull):
                raise TreadleError(fork_heads.UNSEEN.format(pull.head_commit))
            if is_review:
                return self._review(user, request, trigger)
            if goes_on and goes_on.open_race:
                self._refuse(thread, f"@{trigger.login}: {KEPT}")
                return Trigger.AWAITS_PICK
            with transaction.atomic():
                trigger.thread = self._run(user, request, goes_on)
        except (TreadleError, PermissionDenied) as error:
            self._refuse(thread, f"@{trigger.login}: {inert(str(error))}")
            return f"Refused. {error}"
        return "Sent to its task." if goes_on else "Started a task."

    @transaction.atomic
    def _review(self, user: User, request: Request, trigger: Trigger) -> str:
        trigger.thread = self._reviews.run(user, request)
        if trigger.thread:
            return "Sent to the review." if request.review else "Started a review."
        thread, pull = self._reviews.thread, self._subject.pull
        if thread and pull and request.kind == review_requests.ASKED and not thread.under_way:
            self._refuse(thread, f"@{trigger.login}: {REVIEWED.format(pull.head_commit[:10])}")
        return "Ignored: that commit has a review."

    def _refuse(self, thread: Thread | None, why: str) -> None:
        refuse(self._repository, self._delivery.ref, thread, why)

    def _check_only_pull(self) -> None:
        """Refuses a new task where the issue would get a second pull request."""
        if found := self._for_issue.filter(state="open").last():
            raise TreadleError(
                f"No new task was started, as {found.ref.as_pull} was open for this issue. "
                "Ask there for changes, or close it and add the label again."
            )
        unopened = self._for_issue.filter(number=None, thread__archived_at=None)
        retried = PublishRetry.objects.exclude(due_at=None).values("thread")
        if unopened.filter(~Q(held="") | Q(thread__in=retried), thread__erased_at=None).exists():
            raise TreadleError(
                "No new task was started, as this one's pull request was still to come. To start "
                "over, archive it and add the label again."
            )

    def _check_cap(self) -> None:
        recent = Trigger.objects.filter(**self._about, created_at__gt=timezone.now() - RUNS_PERIOD)
        if recent.exclude(thread=None).count() >= (cap := self._workflow.runs_per_issue):
            raise TreadleError(
                f"Treadle has taken {cap} requests here within a day, which is the repository's "
                "limit. Go on from the task's page."
            )

    def _run(self, user: User, request: Request, thread: Thread | None) -> Thread:
        numbered = number_comments(thread, request.review.comments if request.review else [])
        if request.review:
            text = prompts.about_review(request.author.login, request.body, numbered)
        else:
            text = re.sub(rf"(?i)^{self._mention.pattern}[\s,:]*", "", visible_text(request.body))
        if findings := self._reviews.findings_for(request):
            text = prompts.with_findings(text, findings, self._room())
        if self._is_about_ci(request):
            text = prompts.with_ci(text, self._ci_logs, self._room())
        if thread:
            send_from_forge(user, thread, self._subject, text or "Carry on.")
        else:
            thread = start_on(user, self._subject, text)
        if (pull := self._subject.pull) and pull.from_fork:
            self._publications.update(seen=pull.head_commit)
        owe_replies(thread, self._delivery.ref, numbered)
        return thread

    def _current_thread(self) -> Thread | None:
        threads = self._repository.threads.filter(erased_at=None, listed=True)
        threads = threads.order_by("created_at")
        if self._subject.issue.is_pull:
            return threads.filter(publications__number=self._subject.issue.number).last()
        return threads.filter(commented_on(self._delivery.ref)).last()


def _words(request: Request) -> list[str]:
    return _texts(request.review) if request.review else [request.body]


def _texts(review: Review) -> list[str]:
    return [review.body, *(comment.body for comment in review.comments)]
