"""`mulligan compare`: two runs, or the arms of an ablation, paired by task."""

import json
from pathlib import Path

from mulligan.orchestrator.errors import OK
from mulligan.orchestrator.report import views
from mulligan.orchestrator.report.tables import describe_ablation, describe_pair
from mulligan.orchestrator.scores import ablation, comparison
from mulligan.orchestrator.scores.comparison import Side
from mulligan.orchestrator.terminal import inert, say


def compare(first: Path, second: Path | None, as_json: bool, page: Path | None) -> int:
    if second:
        sides = [Side(first), Side(second)]
        figures, describe = comparison.compare(*sides), describe_pair
    else:
        sides = ablation.sides(first)
        figures, describe = ablation.figures(first, sides), describe_ablation
    if page:
        views.write_comparison(page, sides, figures)
    for warning in figures["warnings"]:
        say(f"warning: {warning}")
    print(json.dumps(figures) if as_json else inert(describe(figures)))
    return OK
