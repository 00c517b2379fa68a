"""COUNT IMAGE: the engine's own limit. Creates, starts, waits for and removes containers that are
locked down as Mulligan's are, and in which Python starts and does nothing."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import docker

api = docker.from_env(max_pool_size=64).api


def one(_: int) -> bool:
    limits = api.create_host_config(
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit="2g",
        pids_limit=128,
        tmpfs={"/tmp": ""},
        log_config=docker.types.LogConfig(type="none"),
    )
    container = api.create_container(
        sys.argv[2],
        ["python3", "-c", "pass"],
        user=65534,
        network_disabled=True,
        host_config=limits,
    )
    api.start(container)
    status = api.wait(container)["StatusCode"]
    api.remove_container(container)
    return bool(status == 0)


with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as threads:
    print(sum(threads.map(one, range(int(sys.argv[1])))))
