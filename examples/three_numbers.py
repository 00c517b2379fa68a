"""A kind of task of one's own. From this folder:

mulligan run three_numbers.jsonl --kind three_numbers:ThreeNumbers --model MODEL --out runs/sum
"""

import re

from mulligan import Attempt, Evaluation, Kind, Task, Tools


class ThreeNumbers(Kind):
    """Three integers from 1 to 9 must reach a sum. The distance from it is the signal."""

    def evaluate(self, task: Task, attempt: Attempt, tools: Tools) -> Evaluation:
        target = int(task.fields["sum"])
        written = re.findall(r"-?\d+(?:\.\d+)?", attempt.answer.split("=")[0])
        numbers = [float(each) for each in written]
        if len(numbers) != 3 or not all(each in range(1, 10) for each in numbers):
            advice = "Give exactly three integers, each from 1 to 9."
            return Evaluation(passed=False, score=0.0, feedback=advice)
        total = int(sum(numbers))
        if total == target:
            return Evaluation(passed=True, score=1.0)
        distance = abs(total - target)
        feedback = f"They sum to {total}, which is {distance} away from {target}."
        return Evaluation(passed=False, score=max(0.0, 1 - distance / target), feedback=feedback)
