"""The Celery layer. A message only names a stage: the ledger says which episode needs it.

So a message that is lost or comes twice does no harm, and acknowledgements can be early.
"""

from collections.abc import Callable
from typing import Any, get_args

from celery import Celery

from mulligan.workers.records import Pool, Stage
from mulligan.workers.routes import Route

_MOST_IN_A_ROW = 20


def queue_name(pool: Pool) -> str:
    return f"mulligan.{pool}"


class Consumer:
    """Serves one pool's queue on a pool of threads."""

    def __init__(self, url: str, pool: Pool, slots: int, serve: Callable[[Route], list[Route]]):
        self._pool = pool
        self._slots = slots
        self._serve = serve
        self._app = Celery("mulligan", fixups=[])
        self._app.conf.update(
            broker_url=url.replace("unix://", "redis+socket://", 1),
            broker_transport_options={
                "ack_emulation": False,
                "priority_steps": [0],
                "socket_timeout": 30,
            },
            broker_connection_max_retries=None,
            accept_content=["json"],
            task_ignore_result=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
        )
        for stage in get_args(Stage):
            self._app.task(name=f"mulligan.{stage}", shared=False)(self._task(Route(pool, stage)))

    def nudge(self, route: Route) -> None:
        self._app.send_task(
            f"mulligan.{route.stage}", queue=queue_name(route.pool), ignore_result=True
        )

    def run(self) -> None:
        # The bare controller: no banner, and no hold on our signals or logging.
        app: Any = self._app
        app.set_default()  # where pool threads look tasks up
        app.WorkController(
            pool_cls="threads",
            concurrency=self._slots,
            queues=[queue_name(self._pool)],
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        ).start()

    def _task(self, route: Route) -> Callable[[], None]:
        def run_stage() -> None:
            for left in reversed(range(_MOST_IN_A_ROW)):
                ready = self._serve(route)
                # More of the same is cheaper to do here than to send ourselves a message about.
                again = left and route in ready
                if again:
                    ready.remove(route)
                for each in ready:
                    self.nudge(each)
                if not again:
                    return

        return run_stage
