"""A worker's process: `python -m mulligan.workers.fleet POOL`. POOL is only for `ps` to show."""

from mulligan.workers.quick_imports import import_without_rich

import_without_rich("structlog", "httpx")

from mulligan.workers.fleet.serve import main  # noqa: E402

main()
