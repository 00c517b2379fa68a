"""Spares a process imports that it has no use for."""

import importlib
import sys


def import_without_rich(*modules: str) -> None:
    """structlog and httpx load rich if they find it, which takes a fifth of our start-up."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        for each in modules:
            importlib.import_module(each)
        del sys.modules["rich"]
