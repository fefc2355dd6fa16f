from agent_worker.review.findings import Finding, Measurement, Reproduction
from agent_worker.review.report import ReviewReport
from webapp.forges.protocol import Comment, Person
from webapp.pulls.review_wording import News, line_comment, summary, told_in
from webapp.threads.models import Thread

GITHUBS_LIMIT = 65_536


def test_the_largest_review_fits_and_records_every_finding():
    run = Measurement(commit="a" * 40, result="failed", exit_code=1, output="@" * 50_000)
    files = {f"test_{n}.py": "x" * 4000 for n in range(5)}
    large = Finding(
        number=1,
        path="_" * 1000,
        start_line=1,
        end_line=2,
        commit=run.commit,
        severity="blocking",
        title="*" * 200,
        why="@" * 4000,
        suggestion="y" * 8000,
        reproduction=Reproduction(command="`" * 4000, files=files, head=run, base=run),
    )
    findings = [large.model_copy(update={"number": n}) for n in range(1, 51)]
    report = ReviewReport.model_construct(
        head=run.commit,
        headline="50 blocking findings",
        since="",
        summary="@\n" * 50_000,
        findings=findings,
        least_severity="blocking",
        notes=["[" * 500] * 50,
        proof=None,
    )
    thread = Thread()
    body = summary(thread, report, News(7, findings, []), findings, "")
    assert len(body) < GITHUBS_LIMIT
    assert "more did not fit here" in body
    posted = [Comment("1", Person("1", "bot", ""), body)]
    assert told_in(thread, posted) == ({7}, set(range(1, 51)), set())
    assert told_in(Thread(), posted).found == set()
    for news, resolved in ((News(8, [], [large]), {1}), (News(9, [large], []), set())):
        posted.insert(0, posted[0]._replace(body=summary(thread, report, news, [], "")))
        assert told_in(thread, posted).resolved == resolved

    comment = line_comment(thread, large, range(1, 3))
    assert len(comment.body) < GITHUBS_LIMIT
    assert comment.suggestion is None  # A part of it must not be applied.
