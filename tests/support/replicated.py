"""A real Redis Cluster, and a real primary under a sentinel, each with a replica to fail over to.

Both speak only TLS, and give Mulligan a user with no more rights than the manual asks for.
"""

import contextlib
import subprocess
from urllib.parse import quote

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from mulligan.orchestrator.services.embedded import find_redis
from mulligan.workers.fleet.connection import FLEET_TAG
from support.project import wait_until
from support.services import RedisServer, free_port, tls_options

PASSWORD, SENTINEL_PASSWORD = "p@ss,of/ours", "p@ss&of=theirs"
_RIGHTS = ["~mulligan*", "+@all", "-@dangerous", "+info", "+cluster|slots"]
_LOGIN = f"ours:{quote(PASSWORD, safe='')}@"


class _Replicated(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self.servers = folder, []
        self._tls, self._query = tls_options(folder)

    def _start(self, *options):
        user = ["--user", "ours", "on", f">{PASSWORD}", *_RIGHTS]
        admin = ["--requirepass", "admin", "--masterauth", "admin"]
        replication = ["--tls-replication", "yes", "--repl-diskless-sync-delay", 0]
        folder = self._folder / f"node-{len(self.servers)}"
        url = f"rediss://:admin@127.0.0.1:{{port}}{self._query}"
        server = RedisServer(folder, *self._tls, *user, *admin, *replication, *options, url=url)
        self.callback(server.kill)
        self.servers.append(server)
        return server

    def let_the_replica_catch_up(self):
        def offset(server):
            return server.client.info("replication")["master_repl_offset"]

        wait_until(lambda: self.replica.client.info().get("master_link_status") == "up")
        written = offset(self.primary)
        wait_until(lambda: offset(self.replica) >= written)

    def cut_the_replica_off(self):
        self.replica.client.config_set("masterauth", "wrong")
        self.replica.client.client_kill_filter(_type="master")


class Cluster(_Replicated):
    """Three primaries. The URL names the one that holds the queues, which has the replica."""

    def start(self):
        buses = [free_port() for _ in range(4)]
        clustered = ["--cluster-enabled", "yes", "--tls-cluster", "yes"]
        *self.primaries, self.replica = (
            self._start(*clustered, "--cluster-port", bus, "--cluster-replica-validity-factor", 0)
            for bus in buses
        )
        for n, server in enumerate(self.primaries):
            slots = (it for it in range(REDIS_CLUSTER_HASH_SLOTS) if self._first_owner(it) == n)
            server.client.execute_command("CLUSTER", "ADDSLOTS", *slots)
            server.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
        for n, server in enumerate(self.servers):
            for other, bus in list(zip(self.servers, buses, strict=True))[:n]:
                server.client.execute_command("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        self.primary = self.holder_of(FLEET_TAG)
        wait_until(lambda: self.id_of(self.primary) in self._ask(self.replica, "NODES"))
        self._ask(self.replica, "REPLICATE", self.id_of(self.primary))
        for server in self.servers:
            wait_until(lambda it=server: "cluster_state:ok" in self._ask(it, "INFO"))
            wait_until(lambda it=server: "slave" in self._ask(it, "NODES"))
        self.url = f"rediss://{_LOGIN}127.0.0.1:{self.primary.port}{self._query}"
        return self

    def holder_of(self, key):
        """As the cluster began."""
        return self.primaries[self._first_owner(key_slot(key.encode()))]

    def id_of(self, server):
        return self._ask(server, "MYID")

    def fail_over(self):
        """The timeout is short only now, or a busy machine would fail over unasked."""
        others = [each for each in self.servers if each is not self.primary]
        for server in others:
            server.client.config_set("cluster-node-timeout", 500)
        wait_until(lambda: self.replica.client.info()["role"] == "master")
        for server in others:
            server.client.config_set("cluster-node-timeout", 15000)

    def _ask(self, server, *words):
        return server.client.execute_command("CLUSTER", *words)

    def _first_owner(self, slot):
        return slot * len(self.primaries) // REDIS_CLUSTER_HASH_SLOTS


class Watched(_Replicated):
    """The URL names two sentinels, of which the first is down."""

    def start(self):
        self.primary = self._start()
        self.replica = self._start("--replicaof", "127.0.0.1", self.primary.port)
        wait_until(lambda: self.primary.client.info()["connected_slaves"])
        port, settings = free_port(), self._folder / "sentinel.conf"
        settings.write_text(
            f"sentinel monitor main 127.0.0.1 {self.primary.port} 1\n"
            "sentinel auth-pass main admin\n"
        )
        options = [str(each).format(port=port) for each in self._tls]
        options += ["--bind", "127.0.0.1", "--tls-replication", "yes"]
        command = [find_redis(), settings, "--sentinel", *options]
        command += ["--requirepass", SENTINEL_PASSWORD]
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        self.callback(process.kill)
        password = quote(SENTINEL_PASSWORD, safe="")
        self.sentinel_url = f"rediss://:{password}@127.0.0.1:{port}{self._query}"
        self.sentinel = redis.from_url(self.sentinel_url, decode_responses=True)
        wait_until(self._knows_the_replica)
        place = f"127.0.0.1:{free_port()},127.0.0.1:{port}/main/2"
        self.url = f"rediss+sentinel://{_LOGIN}{place}{self._query}&sentinel_password={password}"
        return self

    def fail_over(self):
        """Asks the sentinel, since it drops every client of the replica that it promotes."""
        # If it finds the replica slow, it tries again after twice this, by default six minutes.
        self.sentinel.sentinel_set("main", "failover-timeout", 5000)
        self.sentinel.sentinel_set("main", "down-after-milliseconds", 500)
        wait_until(lambda: self.sentinel.sentinel_master("main")["port"] == self.replica.port)
        self.sentinel.sentinel_set("main", "down-after-milliseconds", 30000)

    def _knows_the_replica(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.sentinel.sentinel_slaves("main")
