"""Takes a run from its plan to its summary. `execute.py` is the way in."""
