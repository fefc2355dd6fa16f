"""Uploads a pull request's pictures and files. One that the forge does not take stays a link."""

import re
from posixpath import splitext

from webapp.forges.protocol import ForgeError
from webapp.pulls import uploads
from webapp.pulls.models import Commit, Publication
from webapp.pulls.uploads import Upload
from webapp.workers.turn.context import TurnContext


class Uploader:
    """Without `publishing`, the agent's attachments stay those that were published before."""

    def __init__(
        self, context: TurnContext, publication: Publication, commit: Commit, *, publishing: bool
    ) -> None:
        self._context, self._thread, self._publication = context, context.thread, publication
        self._files: dict[str, str] = {}
        if not uploads.has_zdr(self._thread):
            newest = next(uploads.handovers(self._thread), None) if publishing else None
            handover = newest or uploads.published_handover(publication)
            self._files = uploads.files_for(commit, handover)

    def plan(self) -> None:
        """Records the files that are new, which outdates the pull request's text."""
        publication, key = self._publication, self._thread.key
        known = set(publication.uploads.values_list("file", flat=True))
        if new := [file for file in self._files if file not in known]:
            with self._context.lease.writing():
                for file in new:
                    name = key.seal(_unique_name(self._files[file], file))
                    publication.uploads.create(thread=self._thread, file=file, sealed_name=name)
                publication.change(described="")

    def send(self, number: int) -> bool:
        """Uploads what is due. Says whether any file now has an address on the forge."""
        due = self._publication.uploads.filter(file__in=list(self._files), done=False)
        urls = [self._send(number, row) for row in due.order_by("pk")]
        return any(urls)

    def remove_outdated(self, number: int) -> None:
        """Takes away what the text no longer shows, since Gitea would go on showing it below."""
        if uploads.has_zdr(self._thread):
            return
        repository = self._thread.repository
        for row in self._publication.uploads.exclude(file__in=list(self._files)):
            try:
                if row.tried:
                    name = self._thread.key.text(row.sealed_name)
                    repository.forge().remove_upload(repository.name, number, name)
            except ForgeError:
                continue  # The row stays, so the next push tries again.
            with self._context.lease.writing():
                row.delete()

    def _send(self, number: int, row: Upload) -> str:
        context, repository = self._context, self._thread.repository
        context.stop.check()
        if uploads.has_zdr(self._thread):
            return ""
        name, is_retry, row.tried = self._thread.key.text(row.sealed_name), row.tried, True
        data = self._thread.read_file(row.file)
        # It can have become a secret since the file was attached.
        if secret := context.masker.secret_in(data.replace(b"\0", b"")):
            why = f"It holds the secret {secret}."
            context.add_notice(f"{self._files[row.file]} is linked, not uploaded. {why}")
            return ""
        with context.lease.writing():
            row.save()
        try:
            url = repository.forge().upload(repository.name, number, name, data, is_retry=is_retry)
        except ForgeError as error:
            if not is_retry:
                context.add_notice(f"{self._files[row.file]} is linked, not uploaded. {error}")
            return ""
        row.done, row.sealed_url = True, self._thread.key.seal(url)
        with context.lease.writing():
            row.save()
        return url


def _unique_name(name: str, file: str) -> str:
    """Returns a name by which the forge's copy can be found again."""
    stem, ending = splitext(re.sub(r"[^A-Za-z0-9.-]+", "_", name))
    return f"{stem}-{file[-8:]}{ending}"
