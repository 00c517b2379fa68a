"""What tests import, and whether a sandbox has it. Nothing is imported on the host."""

from mulligan.sandbox.imports.needs import Need, Needs, packages_among
from mulligan.sandbox.imports.trial import require

__all__ = ["Need", "Needs", "packages_among", "require"]
