"""What a run says on stderr: log lines and progress."""

import contextlib
import json
import logging
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, Self

import structlog
from structlog.typing import EventDict

from mulligan.orchestrator.config import Output
from mulligan.orchestrator.terminal import dollars, inert
from mulligan.workers.support.telemetry import PROCESSORS

_SECONDS_BETWEEN_LINES = 15
_LEVELS = {name.lower(): level for name, level in logging.getLevelNamesMapping().items()}


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    solved: int
    running: int
    tokens: int
    cost: float | None
    seconds_left: float | None
    trouble: str | None
    batches: str | None = None
    """What it is waiting for, under --batch."""

    def __str__(self) -> str:
        parts = [f"{self.done:,}/{self.total:,} done", f"{self.solved:,} solved"]
        parts += [f"{self.running:,} running"] if self.running else []
        parts += [f"{self.tokens:,} tokens", dollars(self.cost)] if self.tokens else []
        if self.batches:  # the pace so far says nothing of how long they take
            parts.append(self.batches)
        elif self.seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(self.seconds_left))} left")
        if self.trouble:
            parts.append(inert(self.trouble))
        return ", ".join(parts)


class Console:
    """Takes over structlog. Every line also goes to the run's log, once there is one."""

    def __init__(self, output: Output) -> None:
        self._json = output.log_format == "json"
        self._level = _LEVELS[output.log_level or ("info" if self._json else "warning")]
        self._lock = threading.RLock()
        self._file: IO[str] | None = None
        self._bar: Any = None
        self.listeners: list[Callable[[dict[str, Any]], None]] = []
        """Each is given the events that workers log."""
        self._last_line = time.monotonic()
        structlog.configure(processors=[*PROCESSORS, self._take])
        self._log = structlog.get_logger()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_progress()
        with self._lock:
            file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):
                file.close()

    def stop_progress(self) -> None:
        with self._lock:
            if self._bar:
                self._bar.stop()
            self._bar = None

    def keep_log(self, path: Path) -> None:
        with self._lock:
            earlier, self._file = self._file, path.open("a", buffering=1)
        if earlier:
            earlier.close()

    def say(self, message: str, **facts: object) -> None:
        """Something that the user should see unless they asked for errors only."""
        self._log.info(message, notice=True, **facts)

    def relay(self, line: str) -> None:
        """Pass on a worker's line."""
        try:
            event = json.loads(line)
        except ValueError:
            event = None
        if isinstance(event, dict):
            for listener in self.listeners:
                listener(event)
            self._emit(event, line)
        elif line:
            self._log.info("worker output", text=line)

    def show(self, progress: Progress) -> None:
        if sys.stderr.isatty() and not self._json:
            self._draw(progress)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            if self._json:
                self.say("progress", **asdict(progress))
            else:
                self.say(str(progress))

    def _take(self, _logger: object, _method: str, event: EventDict) -> EventDict:
        self._emit(dict(event))
        raise structlog.DropEvent

    def _emit(self, event: dict[str, Any], line: str = "") -> None:
        notice, always = event.pop("notice", False), event.pop("always", False)
        line = line or json.dumps(event, default=str)
        level = logging.WARNING if notice else _LEVELS.get(event.get("level", ""), logging.INFO)
        # Neither a full disk nor a closed stderr may stop a run, or silence the other.
        with self._lock, contextlib.suppress(OSError):
            if self._file:
                self._file.write(line + "\n")
        if always or level >= self._level:
            with self._lock, contextlib.suppress(OSError):
                self._write(
                    line if self._json else inert(event["event"] if notice else _text(event))
                )

    def _write(self, text: str) -> None:
        if self._bar:
            self._bar.console.out(text, highlight=False)
        else:
            print(text, file=sys.stderr)

    def _draw(self, progress: Progress) -> None:
        with self._lock:
            if self._bar is None:
                self._bar = _start_bar()
            task = self._bar.task_ids[0]
            self._bar.update(
                task, completed=progress.done, total=progress.total, description=str(progress)
            )


def _text(event: dict[str, Any]) -> str:
    hidden = {"event", "level", "timestamp", "exception"}  # tracebacks stay in the run's log
    if event.get("task") is None:
        hidden.add("run")
    facts = (
        f"{key}={each}" for key, each in event.items() if key not in hidden and each is not None
    )
    return " ".join([f"{event.get('level')}: {event.get('event')}", *facts])


def _start_bar() -> Any:
    from rich import console, progress, table

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(bar_width=16),
        progress.TextColumn("{task.description}", markup=False, table_column=table.Column(ratio=1)),
        console=console.Console(stderr=True),
        expand=True,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    return bar
