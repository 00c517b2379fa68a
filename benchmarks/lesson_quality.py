"""Retrieval on real text: are lessons stored under MBPP's tasks found from their rewordings?

lesson_quality mbpp.jsonl sanitized-mbpp.json gsm8k-test.jsonl [EMBEDDING_MODEL API_BASE]
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from common import read_rows

from mulligan.orchestrator.memory.calls import ask, embed_the_rest
from mulligan.workers.memory.learning import as_messages, choose
from mulligan.workers.memory.lesson import Lesson, Origin
from mulligan.workers.memory.logs import log_of
from mulligan.workers.memory.namespace import Namespace
from mulligan.workers.settings import Settings


def as_queries(texts: list[str], settings: Settings) -> list[str]:
    if not settings.embedding_model:
        return texts
    batches = (as_messages(*texts[at : at + 32]) for at in range(0, len(texts), 32))
    return [line for each in batches for line in ask(settings, "embedding", each).text.split()]


def main(original: str, sanitized: str, unrelated: str, *embedding: str) -> None:
    stored = {str(row["task_id"]): row["text"] for row in read_rows(Path(original))}
    asked = {str(row["task_id"]): row["prompt"] for row in json.loads(Path(sanitized).read_text())}
    reworded = [each for each in asked if asked[each] != stored[each]]
    questions = [row["question"] for row in read_rows(Path(unrelated))]
    ways = {"words": Settings()}
    if embedding:
        model = {"model": embedding[0], "api_base": embedding[1]}
        ways["embeddings"] = Settings.model_validate({"stages": {"embedding": model}})
    print(f"{len(stored)} lessons; {len(asked)} queries, {len(reworded)} of them reworded")
    print("| By | Least likeness | Recall at 3 | Reworded only | GSM8K given a lesson |")
    with tempfile.TemporaryDirectory() as home:
        namespace = Namespace(log_of(Path(home), "quality"))
        # The text says nothing, so that only the source task can be matched.
        namespace.add(
            [
                Lesson.new(f"{task}.", "high", Origin(task=task, subject=text))
                for task, text in stored.items()
            ]
        )
        for way, usual in ways.items():
            embed_the_rest(namespace, usual, lambda _: None)
            queries = dict(zip(asked, as_queries([*asked.values()], usual), strict=True))
            others = as_queries(questions, usual)
            for least in (None, 0.2, 0.3, 0.4, 0.5):
                settings = usual.model_copy(update={"min_likeness": least})

                def found(query: str, settings: Settings = settings) -> list[str]:
                    lessons = choose(namespace, Origin(task="-", digest="-"), query, settings)
                    return [each.origins[0].task for each in lessons]

                hits = {task: task in found(query) for task, query in queries.items()}
                shares = hits.values(), map(hits.get, reworded), map(bool, map(found, others))
                figures = " | ".join(f"{fmean(each):.1%}" for each in shares)
                print(f"| {way} | {least or 'default'} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
