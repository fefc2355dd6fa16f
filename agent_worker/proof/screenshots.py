"""Treadle's own pictures of a few pages, on the base and on a commit."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, computed_field

State = Literal["changed", "unchanged", "new", "failed", "not_compared"]
# For one page, and for several.
_WORDS = {
    "failed": ("page gives an error", "pages give an error"),
    "changed": ("page looks different", "pages look different"),
    "new": ("page is new", "pages are new"),
    "not_compared": ("page could not be compared", "pages could not be compared"),
    "unchanged": ("page looks the same", "pages look the same"),
}


class Shot(BaseModel):
    image: str = ""
    """The name of the picture among the task's images. Empty if there is none."""
    status: int | None = None
    error: str = ""
    """What went wrong in loading the page: an HTTP error, or an exception that nothing caught."""
    withheld: str = ""
    """Why a page that loaded has no picture."""
    is_cut: bool = False
    is_loading: bool = False
    """The picture was taken while one of the page's requests had no answer yet."""
    redirected_to: str = ""
    """The page that the picture shows, if it is not the one that was asked for."""

    @property
    def remark(self) -> str:
        cut = "Only the top of the page is compared." if self.is_cut else ""
        early = "It was still loading." if self.is_loading else ""
        moved = f"It redirects to {self.redirected_to}." if self.redirected_to else ""
        return " ".join(filter(None, [self.error, self.withheld, moved, early, cut]))


class Side(BaseModel):
    """What one sandbox gave: a shot for each page, or the reason why it gave none."""

    problem: str = ""
    output: str = ""
    """The end of what the dev server printed, if it did not start."""
    shots: dict[str, Shot] = {}


class Page(BaseModel):
    url: str
    state: State
    before: Shot
    after: Shot

    @property
    def label(self) -> str:
        return _WORDS[self.state][0].removeprefix("page ").capitalize()

    def shown(self) -> list[tuple[str, Shot]]:
        """Returns the shots with their captions. Of two that are the same, one is enough."""
        if self.state == "unchanged":
            return [("Before and after", self.after)]
        pairs = [("Before", self.before), ("After", self.after)]
        return [(caption, shot) for caption, shot in pairs if shot.image or shot.remark]


class Screenshots(BaseModel):
    commit: str
    base: str
    problem: str = ""
    """Why there are no pictures of the change."""
    base_problem: str = ""
    output: str = ""
    """The end of what the dev server printed, if it did not start."""
    pages: list[Page] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> str:
        if self.problem:
            return f"No screenshots. {self.problem}"
        counts = Counter[str](page.state for page in self.pages)
        parts = [f"{counts[s]} {words[counts[s] > 1]}" for s, words in _WORDS.items() if counts[s]]
        lead = "No visible change: " if set(counts) == {"unchanged"} else ""
        rest = f" On the base: {self.base_problem}" if self.base_problem else ""
        if any(page.state == "unchanged" and page.after.is_cut for page in self.pages):
            rest += " Only the top of a long page is compared."
        if any(page.state == "unchanged" and page.after.redirected_to for page in self.pages):
            rest += " Of a page that redirects, only its destination is compared."
        return f"{lead}{', '.join(parts)}.{rest}"

    @property
    def has_fault(self) -> bool:
        return bool(self.problem) or any(page.state == "failed" for page in self.pages)

    def files(self) -> list[tuple[str, str]]:
        """Returns a file name and the image for each picture that is shown."""
        return [
            (f"page-{n}-{caption.lower().replace(' ', '-')}-{self.commit[:10]}.png", shot.image)
            for n, page in enumerate(self.pages, 1)
            for caption, shot in page.shown()
            if shot.image
        ]


def compare(commit: str, base: str, before: Side, after: Side) -> Screenshots:
    pairs = {url: (before.shots.get(url, Shot()), shot) for url, shot in after.shots.items()}
    return Screenshots(
        commit=commit,
        base=base,
        problem=after.problem,
        base_problem=before.problem,
        output=after.output or before.output,
        pages=[Page(url=u, state=_state(b, a), before=b, after=a) for u, (b, a) in pairs.items()],
    )


def _state(before: Shot, after: Shot) -> State:
    if after.error:
        return "failed"
    if before.status == 404:
        return "new"
    if not (before.image and after.image):
        return "not_compared"
    if before.image != after.image or before.error:  # An image's name is a hash of its content.
        return "changed"
    # Two pages that are still blank would look the same.
    return "not_compared" if before.is_loading or after.is_loading else "unchanged"
