"""SAMPLES PROBLEMS TIMEOUT: what human-eval's own command does, with its four workers."""

import sys

from human_eval.evaluation import evaluate_functional_correctness

evaluate_functional_correctness(sys.argv[1], [1], 4, float(sys.argv[3]), sys.argv[2])
