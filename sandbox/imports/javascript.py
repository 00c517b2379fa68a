"""The packages that JavaScript source cannot do without."""

import json
import re
from collections.abc import Container, Iterator, Sequence

from mulligan.sandbox.types import Job

# Trying one takes a start of Node, so those that every Node has are not tried.
_USUAL = re.compile(
    r"(node:)?(assert|buffer|child_process|crypto|events|fs|os|path|perf_hooks|process|readline"
    r"|stream|timers|url|util|vm)(/strict|/promises)?"
)
_TOKEN = re.compile(
    r"""
      (?: (?<![\w$.]) (?:require|import) \s* \( \s* (?=['"`][^'"`\n]*['"`]\s*\))
        | ^ (?: import \s* | (?:import\s[^'"\n;]* | \}\s*) from \s* ) )
      ['"`] (?P<module>[\w@][\w@./:-]*) ['"`]
    | (?P<opens> (?P<guard>\b(?:try|catch\s*(?:\(\w*\))?)\s*)? \{ ) | \}
    | //.* | /\*(?s:.*?)(?:\*/|\Z)
    | '(?:\\.|[^'\\\n])*'? | "(?:\\.|[^"\\\n])*"? | `(?:\\.|[^`\\])*`?
    """,
    re.X | re.M,
)


def imports_in(sources: Sequence[str], known: Container[object]) -> Iterator[tuple[str, str]]:
    for source in sources:
        if "require" in source or "import" in source:
            modules = _unguarded(source)
            yield from ((each, "") for each in modules if not _USUAL.fullmatch(each))


def job_for(imports: Sequence[tuple[str, str]]) -> Job:
    tests = [f"require({json.dumps(module)}); assert.ok(true);" for module, _ in imports]
    return Job("", tests, language="javascript")


def _unguarded(source: str) -> Iterator[str]:
    guarded = [False]
    for token in _TOKEN.finditer(source):
        if token["opens"]:
            guarded.append(guarded[-1] or bool(token["guard"]))
        elif token[0][0] == "}" and len(guarded) > 1:
            guarded.pop()
        if token["module"] and not guarded[-1]:
            yield token["module"]
