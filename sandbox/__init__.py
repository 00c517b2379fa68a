"""Run untrusted code against tests, in a throwaway sandbox, and say what happened."""

from mulligan.sandbox.runner import Sandbox
from mulligan.sandbox.types import (
    IOTest,
    Job,
    Limits,
    Outcome,
    Report,
    SandboxError,
    SandboxOptions,
    Verdict,
)

__all__ = [
    "IOTest",
    "Job",
    "Limits",
    "Outcome",
    "Report",
    "Sandbox",
    "SandboxError",
    "SandboxOptions",
    "Verdict",
]
