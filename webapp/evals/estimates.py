"""Says what an eval may cost, before it starts."""

from collections.abc import Sequence
from decimal import Decimal

from webapp.evals.report import EvalEstimate
from webapp.evals.wording import count
from webapp.providers.models import Model
from webapp.repos.models import Repository
from webapp.threads.estimates import estimate_all, total
from webapp.threads.wording import dollars


def estimate_eval(repository: Repository, last: int, models: Sequence[Model]) -> EvalEstimate:
    team, runs, each = repository.team, last * len(models), estimate_all(models, repository)
    likely = None if (per_case := total(each)) is None else per_case * last
    limit: Decimal | None = None
    lines = [
        f"Up to {count(runs, 'run')}, each paid for: {count(last, 'case')} for "
        f"{count(len(models), 'model')}. "
        + ("The total is unknown." if likely is None else f"Likely total: {dollars(likely)}."),
        *(f"A run of {one.model.name}: {one}." for one in each),
    ]
    priced = [bool(model.input_price) and model.output_price is not None for model in models]
    if any(priced) and team.pause_dollars:
        lines.append(f"A run ends at the team's spending pause, {dollars(team.pause_dollars)}.")
        if all(priced):
            limit = team.pause_dollars * runs
            lines[-1] += f" If all of them did, the total would be about {dollars(limit)}."
    if not all(priced):
        tokens = f", and ends at {team.pause_tokens:,} tokens" if team.pause_tokens else ""
        lines.append(f"A run of a model with no prices counts for no budget{tokens}.")
    return EvalEstimate(runs=runs, likely=likely, limit=limit, summary="\n".join(lines))
