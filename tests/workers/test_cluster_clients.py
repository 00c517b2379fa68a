"""URLs of clusters and sentinels, and what a client does when keys move."""

import os
import signal
import threading
from urllib.parse import quote

import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st
from redis.crc import key_slot

from mulligan.orchestrator.commands.doctor import _try_fleet
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.services.fleets import Fleet
from mulligan.workers.fleet.admission import Admission
from mulligan.workers.fleet.leases import Leases
from mulligan.workers.fleet.location import Address, Location, as_cluster
from mulligan.workers.fleet.orders import Orders
from mulligan.workers.fleet.policy import Policy
from mulligan.workers.fleet.writes import why_waiting
from mulligan.workers.support.telemetry import without_secrets
from support.ledgers import ACT, USAGE, ask, new_ledger
from support.project import wait_until
from support.replicated import Cluster, Watched
from support.services import free_port


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.start()


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with Watched(tmp_path_factory.mktemp("watched")) as watched:
        yield watched.start()


@pytest.mark.parametrize(
    ("url", "kind", "shown"),
    [
        ("redis://", "single", "localhost:6379/0"),
        ("redis://u:p@Host/3\n", "single", "host:6379/3"),
        ("unix://:p@/a%20b.sock?db=2", "single", "/a b.sock/2"),
        ("rediss://:p@a:7000,[::1]:7001,c", "single", "a:7000,[::1]:7001,c:6379/0"),
        ("redis+sentinel://a,b:1/main", "sentinel", "a:26379,b:1/main/0"),
        ("rediss+sentinel://:p@a/7/2?sentinel_password=q", "sentinel", "a:26379/7/2"),
    ],
)
def test_a_url_is_shown_without_its_login(url, kind, shown):
    assert (Location.parse(url).kind, str(Location.parse(url))) == (kind, shown)


@pytest.mark.parametrize(
    "url",
    ["host:1", "redis:host", "http://a", "redis+x://a", "redis+sentinel://a", "redis://:p/ss@a"],
)
def test_a_url_that_makes_no_sense_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="--redis: expected") as refusal:
        Fleet(url)
    assert url not in str(refusal.value)


@given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=3, max_size=3))
def test_any_login_reaches_the_servers_it_is_for_and_no_log(login):
    user, password, theirs = (quote(each, safe="") for each in login)
    url = f"redis+sentinel://{user}:{password}@a,b/main/2?sentinel_password={theirs}"
    watched = Location.parse(url)
    nodes = [Address("::1", 1), Address("b", 2)]
    cluster = Location.parse(as_cluster(f"redis://{user}:{password}@a", nodes))

    ours = {"username": login[0], "password": login[1]}
    assert watched.options == ours | {"db": 2}
    assert watched.seed_options == {"username": None, "password": login[2], "db": 0}
    assert (cluster.options, list(cluster.seeds)) == (ours | {"db": 0}, nodes)
    hidden = "redis+sentinel://[secret]@a,b/main/2?sentinel_password=[secret]"
    assert without_secrets(url) == hidden


def test_a_wrong_url_is_explained(cluster, watched):
    node = f"127.0.0.1:{watched.primary.port}"
    for url, cause in [
        (cluster.url.replace("p%40ss", "x"), "invalid username-password"),
        (cluster.url.replace("?", "/1?"), "SELECT is not allowed"),
        (cluster.url.partition("?")[0], "certificate"),
        (watched.url.replace("/main/", "/other/"), "no primary named 'other'"),
        (watched.url.replace("theirs", "x"), "invalid username-password"),
        (watched.url.replace("of%2Fours", "x"), "invalid username-password"),
        (watched.sentinel_url, "it is a sentinel"),
        (watched.primary.url.replace(node, f"{node},{node}"), "it is a single server"),
    ]:
        with pytest.raises(InputError, match=cause) as refusal:
            Fleet(url)
        assert "p@ss" not in str(refusal.value)


def test_any_node_leads_to_a_cluster_and_each_primary_is_checked(cluster):
    nodes = f"127.0.0.1:{free_port()},127.0.0.1:{cluster.replica.port}"
    with Fleet(cluster.url.replace(f"127.0.0.1:{cluster.primary.port}", nodes)) as fleet:
        assert (fleet.refusal(), fleet.risks()) == (None, [])
        assert {it.port for it in cluster.servers} <= {
            it.port for it in Location.parse(fleet.url).seeds
        }
        for node in cluster.primaries:
            node.client.config_set("maxmemory-policy", "allkeys-lru", "min-replicas-to-write", 2)
            refusal, risks = fleet.refusal(), fleet.risks()
            node.client.config_set("maxmemory-policy", "noeviction", "min-replicas-to-write", 0)
            assert "NOREPLICAS" in refusal
            assert "may evict" in risks[0]


def test_doctor_checks_the_fleet_that_it_is_given(cluster):
    assert "0 workers, a cluster of 3 primaries" in _try_fleet(cluster.url)[2]
    works, _, said = _try_fleet(cluster.url.replace("p%40ss", "x"))
    assert (works, "invalid username-password" in said) == (False, True)


def test_new_runs_go_to_the_nodes_with_the_fewest(cluster):
    with Fleet(cluster.url) as fleet:
        for n in range(6):
            fleet.roster.open_run(fleet.place(f"run{n}"))
        nodes = [cluster.holder_of(f"{{{run}}}") for run in fleet.roster.open_runs()]
    assert [nodes.count(each) for each in cluster.primaries] == [2, 2, 2]


def test_a_node_that_hangs_costs_no_lease_on_another(cluster):
    # Never closed: a renewal still in flight would read from whichever socket took its number.
    fleet = Fleet(f"{cluster.url}&socket_timeout=600")
    ledgers = {}
    while len(ledgers) < 3:
        ledger = new_ledger(fleet, lease=1)
        ledgers[cluster.holder_of(ledger.prefix)] = ledger
    orders = Orders(url="", id="p", worker="w", pool="model", slots=1, policy=Policy())
    leases, hung = Leases(fleet.client, orders), ledgers.pop(cluster.primary)
    leases.runs = {it.run: Admission(it, orders) for it in (hung, *ledgers.values())}
    pid = cluster.primary.client.info()["process_id"]

    renewals = {it: set() for it in ledgers.values()}

    def renewed_again_and_again():
        for ledger, times in renewals.items():
            times.add(ledger.client.hget(f"{ledger.prefix}run", "renewed_at"))
        return all(len(times) > 2 for times in renewals.values())

    os.kill(pid, signal.SIGSTOP)
    try:
        threading.Thread(target=leases.keep, daemon=True).start()
        assert wait_until(renewed_again_and_again)
    finally:
        os.kill(pid, signal.SIGCONT)
        leases.runs = {}
        leases.leaving.set()


def test_a_run_waits_while_its_slot_moves_and_then_goes_on_whole(cluster):
    with Fleet(cluster.url) as fleet:
        ledger = new_ledger(fleet, episodes=3)
        claim, slot = ledger.claim(ACT), key_slot(ledger.prefix.encode())
        old = cluster.holder_of(ledger.prefix)
        new = next(each for each in cluster.primaries if each is not old)

        def set_slot(node, state, other):
            node.client.execute_command("CLUSTER", "SETSLOT", slot, state, cluster.id_of(other))

        def move(count):
            keys = old.client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, count)
            old.client.migrate("127.0.0.1", new.port, keys, 0, 10_000, auth="admin")

        set_slot(new, "IMPORTING", old)
        set_slot(old, "MIGRATING", new)
        move(3)
        storing = threading.Thread(target=ask, args=(ledger, claim, "one", []))
        storing.start()
        assert "is moving" in wait_until(why_waiting)
        with pytest.raises(redis.RedisError):
            ledger.claim(ACT)
        move(1000)
        set_slot(new, "NODE", new)
        set_slot(old, "NODE", new)
        storing.join()

        status = ledger.status()
        assert (status.usage, status.active, status.leased) == (USAGE, 3, 1)
        assert sum(len(each.calls) for batch in ledger.unfinished() for each in batch) == 1


def test_a_client_leaves_a_primary_that_the_sentinels_have_replaced(watched):
    with Fleet(watched.url) as fleet:
        watched.let_the_replica_catch_up()
        watched.sentinel.execute_command("SENTINEL", "FAILOVER", "main")

        wait_until(lambda: fleet.client.info()["tcp_port"] == watched.replica.port)

        # It would still have taken writes, and lost them.
        assert watched.primary.client.info()["role"] == "master"
