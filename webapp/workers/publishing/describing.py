"""Opens a thread's pull request, or brings its title and body up to date."""

import json
import re

from django.utils import timezone

from agent_worker.answers.judge import Judge
from agent_worker.conversation import Conversation
from agent_worker.errors import TreadleError
from agent_worker.history import items
from agent_worker.history.handoff import shorten
from agent_worker.history.window import Window
from agent_worker.limits import Budget
from agent_worker.prompt import prompt_text
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.diff import FileDiff
from agent_worker.workspace.trees import Tree
from webapp.forges.protocol import Pull
from webapp.pulls.models import Commit, Publication
from webapp.pulls.prompts import room_in, untrusted
from webapp.pulls.tracking import note_pull
from webapp.pulls.upload_wording import pictures_section
from webapp.pulls.wording import Description, inert, inert_line, is_unfinished, report
from webapp.reviews.second import objection_to
from webapp.threads import record
from webapp.workers.publishing.branch import Branch
from webapp.workers.publishing.commit_text import requests_in
from webapp.workers.publishing.uploading import Uploader
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.guard import TurnGuard

TEMPLATE = (
    r"(?i)((\.github|\.gitea|\.forgejo|docs)/)?pull_request_template(\.md|\.txt)?"
    r"|\.gitlab/merge_request_templates/default\.md"
)
TITLE_CHARACTERS = 200
MAX_LISTED = 50


def write_pull(
    context: TurnContext, branch: Branch, git: Commits, commit: Commit, *, publishing: bool
) -> None:
    """Opens the pull request, or updates its description.

    Without `publishing`, it adds nothing that the agent has handed over since the last time.
    """
    repository = context.thread.repository
    publication, name = branch.publication, repository.name
    uploader = Uploader(context, publication, commit, publishing=publishing)
    uploader.plan()
    if publication.adopted:
        uploader.send(publication.ref.number)
        uploader.remove_outdated(publication.ref.number)
        publication.change(due_at=timezone.now())
        return
    publication.refresh_from_db(fields=["described"])  # Checks that ran again have cleared it.
    is_ready = commit.is_fit_for_review and not is_unfinished(commit)
    is_ready = is_ready and not objection_to(context.thread)
    if publication.described == commit.sha and publication.checks_passed == is_ready:
        return
    forge, number = repository.forge(), publication.number
    pull = forge.pull(name, number) if number else forge.find_pull(name, publication.branch)
    # What a person has rewritten stays, and so does their choice of draft or not.
    described = Description.of(pull) if pull else Description()
    if described.is_ours:
        title, text = _description_of(context, git, commit)
        if pull:  # They may have done so while the model was writing.
            described = Description.of(pull := forge.pull(name, pull.number))
        if described.is_ours:
            described = described._replace(title=title, text=text)
    same_verdict = number and publication.checks_passed == is_ready
    draft = pull.draft if pull and same_verdict else not is_ready
    title, body = described.title, described.body(_report(publication, commit))
    context.show_progress("Writing the pull request")
    context.lease.check()  # A worker that has lost the turn must not go on to the forge.
    if pull:
        pull = forge.edit_pull(name, pull.number, title, body, draft=draft)
    else:
        base = publication.base_branch
        pull = forge.open_pull(name, publication.branch, base, title, body, draft=draft)
        _close_if_late(publication, pull)
    with context.lease.writing() as thread:
        publication.change(described="", checks_passed=is_ready, due_at=timezone.now())
        if not number:
            publication.change(in_pull=commit.sha)
            kind = f"draft {pull.ref.as_pull}" if pull.draft else pull.ref.as_pull
            record.add_events(thread, [context.notice(f"Opened {kind}.")])
        note_pull(publication, pull)
    # Only now, since Gitea takes files only for a pull request that exists.
    if uploader.send(pull.number):
        described = Description.of(pull := forge.pull(name, pull.number))
        body = described.body(_report(publication, commit))
        context.lease.check()
        forge.edit_pull(name, pull.number, described.title, body, draft=pull.draft)
    uploader.remove_outdated(pull.number)
    if not is_unfinished(commit):  # The report changes once it is finished.
        with context.lease.writing():
            publication.change(described=commit.sha)


def _close_if_late(publication: Publication, pull: Pull) -> None:
    """Closes the pull request if another worker has opened the task's while this one was frozen.

    A forge refuses a second one from the same branch only while the first is open.
    """
    recorded = Publication.objects.filter(pk=publication.pk).values_list("number", flat=True)
    if (number := recorded.first()) and number != pull.number:
        repository = publication.thread.repository
        repository.forge().close_pull(repository.name, pull.number)


def _report(publication: Publication, commit: Commit) -> str:
    return report(publication, commit, pictures_section(publication, commit))


def _description_of(context: TurnContext, git: Commits, commit: Commit) -> list[str]:
    """Returns the commit's title and text, for which the model is asked only once."""
    key = context.thread.key
    if not commit.sealed_description:
        template = Tree(git.folder, commit.base).text(TEMPLATE)
        written = _describe(context, requests_in(context.thread), template)
        commit.sealed_description = key.seal(json.dumps(written))
        with context.lease.writing():
            commit.save(update_fields=["sealed_description"])
    return list(json.loads(key.text(commit.sealed_description)))


def _describe(context: TurnContext, requests: list[str], template: str) -> tuple[str, str]:
    """Writes a title and text from all requests and the whole diff, not just the last turn."""
    thread = context.thread
    files, room = thread.changed_files(), room_in(thread.model)
    listed = [f"- {file.path} ({file.change})" for file in files[:MAX_LISTED]]
    parts = [
        untrusted(f"request {n}", r, room // 2 // len(requests)) for n, r in enumerate(requests, 1)
    ]
    parts.append(untrusted("diff", context.masker.mask(_outline(files, room)), 2 * room))
    if template.strip():
        parts.append(untrusted("template", template, room // 4))
    context.show_progress("Describing the change")
    try:
        title, _, text = _ask(context, "\n\n".join(parts)).strip().partition("\n")
    except TreadleError as error:
        context.add_notice(f"The model wrote no description. {error}")
        title = text = ""
    title = re.sub(r"(?i)^[#*\s]*(title:[*\s]*)?|[*\s]*$", "", title[:TITLE_CHARACTERS])
    text = text.strip() or "\n".join([thread.subject, "", *listed, "", template]).strip()
    mask = context.masker.mask
    return inert_line(mask(title or thread.subject)), inert(mask(text))


def _outline(files: list[FileDiff], room: int) -> str:
    """Shortens a diff so that every file is named and gets an equal share of the room."""
    share = max(room // max(len(files), 1), 2)
    bodies = (shorten(file.body.decode(errors="replace"), share) for file in files)
    return "\n".join(f"{f.path} ({f.change})\n{b}" for f, b in zip(files, bodies, strict=True))


def _ask(context: TurnContext, question: str) -> str:
    """Asks the model outside the thread's window, which leaves its cached prefix intact."""
    model = context.thread.model
    endpoint = model.provider.endpoint()
    client = context.model_client(endpoint, TurnGuard(context.lease))
    config = client.protocol.question_config(model.name, prompt_text("describe"))
    asked = Window(0, config, [items.message("user", question)])
    journal, window = context.journal, Window(0, config)
    judge = Judge(journal, journal)
    conversation = Conversation(client, endpoint.dialect, journal, window, Budget(), judge)
    return conversation.side_request(client.respond, asked, "pull request description").text
