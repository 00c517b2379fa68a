"""TASKS SAMPLES: EvalPlus's own command, on a local copy of HumanEval+."""

import os
import sys

os.environ["HUMANEVAL_OVERRIDE_PATH"] = sys.argv[1]  # read as the package is imported

from evalplus.evaluate import evaluate

evaluate("humaneval", samples=sys.argv[2], parallel=1)
