"""Turns a sandbox's report into a verdict that a model can act on."""

from mulligan.sandbox.types import Report, Verdict
from mulligan.workers.records import Evaluation

_FAILURES_SHOWN = 4
_LONGEST_TEST = 400

DEFECTS = {
    "no_code": "The reply held no code. Give the whole solution in one fenced code block.",
    "truncated": "The reply was cut off by the token limit. Give only the code, and keep it short.",
}


def from_report(report: Report, tests: tuple[str, ...]) -> Evaluation:
    if report.passed:
        return Evaluation(passed=True, score=1.0)
    return Evaluation(
        passed=False,
        score=report.passes / report.total,
        feedback=_describe(report, tests),
        reason=report.verdict.value,
    )


def _describe(report: Report, tests: tuple[str, ...]) -> str:
    if not report.loaded:
        return f"No test could run: {report.outcomes[0].detail}"
    failures = [
        f"Failed: {_brief(test)}\n  {outcome.detail}"
        for test, outcome in zip(tests, report.outcomes, strict=False)
        if outcome.verdict is not Verdict.PASS
    ]
    lines = [f"Passed {report.passes} of {report.total} tests.", *failures[:_FAILURES_SHOWN]]
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"{len(failures) - _FAILURES_SHOWN} more failed.")
    if skipped := report.total - len(report.outcomes):
        lines.append(f"{skipped} did not run, because time ran out.")
    return "\n".join(lines)


def _brief(test: str) -> str:
    return test if len(test) <= _LONGEST_TEST else f"{test[:_LONGEST_TEST]} ..."
