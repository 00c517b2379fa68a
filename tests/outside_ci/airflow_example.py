"""Runs the example DAG under Airflow's own scheduler, and kills two of its tasks.

`scripts/test-airflow` runs this. Its name keeps it out of CI.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from support.fleet import repeats
from support.project import wait_until
from support.services import free_port
from support.tasks import question, right_answer

EXAMPLE = Path(__file__).parents[2] / "examples/airflow_dag.py"
TASKS = 6

# A cluster policy, so that the example runs as it is written.
POLICY = """
import os, signal
from datetime import timedelta

def die_before_the_id_is_stored(context, run):
    with open(os.environ["SUBMITTED"], "a") as file:
        print(run, file=file)
    if context["ti"].try_number == 1:
        os.kill(os.getpid(), signal.SIGKILL)

def task_policy(task):
    task.retry_delay = timedelta(seconds=1)
    if task.task_id == "wait":
        task.poke_interval = 1
    if task.task_id == "submit":
        task._post_execute_hook = die_before_the_id_is_stored
"""


class Airflow:
    def __init__(self, project, **more):
        self._project, self.home, port = project, project.folder / "airflow", free_port()
        self._programs = Path(os.environ["AIRFLOW_VENV"], "bin")
        for name in ("dags", "config"):
            (self.home / name).mkdir(parents=True)
        shutil.copy(EXAMPLE, self.home / "dags")
        (self.home / "config/airflow_local_settings.py").write_text(POLICY)
        settings = {
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__PARALLELISM": "1",
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "API__HOST": "127.0.0.1",
            "API__PORT": str(port),
            "API__BASE_URL": f"http://127.0.0.1:{port}",
            "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
            "USAGE_DATA_COLLECTION__ENABLED": "False",
            "METRICS__OTEL_ON": "False",
            "METRICS__STATSD_ON": "False",
            "TRACES__OTEL_ON": "False",
            "SENTRY__SENTRY_ON": "False",
        }
        self._environment = {
            "PATH": f"{self._programs}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "AIRFLOW_HOME": str(self.home),
            "SCARF_ANALYTICS": "false",
            "DO_NOT_TRACK": "1",
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            **more,
        }
        self._port = port

    def start(self, *words):
        """The project ends whatever runs in its folder."""
        with (self.home / f"{words[0]}.log").open("a") as log:
            return subprocess.Popen(
                [self._programs / "airflow", *words],
                cwd=self._project.folder,
                env=self._environment,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def call(self, *words):
        assert self.start(*words).wait() == 0, (self.home / f"{words[0]}.log").read_text()

    def serve(self):
        self.call("db", "migrate")
        server = psutil.Process(self.start("api-server", "--apps", "execution").pid)
        self.call("dags", "reserialize")
        wait_until(
            lambda: any(
                each.laddr.port == self._port
                for process in [server, *server.children(recursive=True)]
                for each in process.net_connections()
            )
        )
        self.start("scheduler", "--skip-serve-logs")

    def rows(self, query):
        with contextlib.closing(sqlite3.connect(self.home / "airflow.db", timeout=30)) as database:
            return database.execute(query).fetchall()


def waiting_commands(project):
    def is_waiting(process):
        words = process.cmdline()
        return "wait" in words and any("mulligan.orchestrator.child" in it for it in words)

    return project.processes(is_waiting)


@pytest.mark.timeout(900)
def test_killed_tasks_are_retried_and_nothing_is_paid_twice(project, fleet, serve):
    released = threading.Event()
    server = serve(
        lambda each: ("twice 1" in each.text or released.wait(600)) and right_answer(each)
    )
    project.write_tasks(*map(question, range(TASKS)))
    fleet.worker()
    submitted = project.folder / "submitted"
    airflow = Airflow(
        project,
        MULLIGAN_REDIS=fleet.redis.url,
        MULLIGAN_API_BASE=server.url,
        MULLIGAN_REQUEST_TIMEOUT="600",
        SUBMITTED=str(submitted),
    )
    airflow.serve()
    params = {"tasks": "tasks.jsonl", "model": "scripted", "runs": str(project.folder / "runs")}

    airflow.call("dags", "trigger", "mulligan_score", "--conf", json.dumps(params))
    wait_until(lambda: any(map(Path.read_text, project.folder.glob("runs/*/results.jsonl"))), 300)
    (command,) = wait_until(lambda: waiting_commands(project))
    command.parent().kill()
    wait_until(lambda: command not in waiting_commands(project), 5)
    wait_until(lambda: airflow.rows("SELECT * FROM task_reschedule"), 300)
    released.set()
    ended = "SELECT state FROM dag_run WHERE state IN ('success', 'failed')"

    assert wait_until(lambda: airflow.rows(ended), 300) == [("success",)]
    tries = airflow.rows("SELECT task_id, try_number FROM task_instance")
    assert dict(tries) == {"submit": 2, "wait": 2, "export": 1}
    first, second = submitted.read_text().split()
    assert [each["run"] for each in fleet.status()["runs"]] == [first] == [second]
    assert (len(server.requests), repeats(server)) == (TASKS, 0)
    samples = (project.folder / "runs" / first / "samples.jsonl").read_text().splitlines()
    assert [json.loads(each)["task_id"] for each in samples] == [f"q{n}" for n in range(TASKS)]
    ((figures,),) = airflow.rows("SELECT value FROM xcom WHERE task_id = 'export'")
    assert json.loads(figures) == {"total": TASKS, "solved": TASKS, "error": 0, "first_try": 1}
