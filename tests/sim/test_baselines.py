import pytest

from gridburst.common.units import DAY, HOUR
from tests.sim.builders import job, lives, pool, run, site, starts

PEERS = ("poster", "starcluster", "parallelcluster", "cyclecloud", "cyclecloud-tuned")
BLOCKER = job(runtime=DAY, slots=2)  # fills a local host


def pools_bought(outcome):
    return [node.pool.name for node in outcome.nodes]


@pytest.mark.parametrize("peer", PEERS)
def test_a_peer_respects_max_nodes(peer):
    outcome = run(peer, site(pool(max_nodes=2)), *[job(runtime=HOUR)] * 40)
    assert len(outcome.nodes) == 2 and not outcome.stranded


@pytest.mark.parametrize("peer", PEERS)
def test_a_job_wider_than_the_nodes_buys_nothing(peer):
    outcome = run(peer, site(), job(slots=5))
    assert not outcome.nodes and len(outcome.stranded) == 1


@pytest.mark.parametrize("peer", PEERS)
def test_only_the_poster_knows_of_the_cap(peer):
    assert bool(run(peer, site(cap=0), job()).nodes) == (peer != "poster")


@pytest.mark.parametrize("peer", PEERS)
def test_a_peer_buys_the_spot_twin_in_place_of_its_pool(peer):
    outcome = run(peer, site(pool(), pool(name="p4-spot", spot=True)), job())
    assert pools_bought(outcome) == ["p4-spot"]


@pytest.mark.parametrize("peer", PEERS)
def test_a_peer_retires_its_nodes_even_with_ticks_an_hour_apart(peer):
    assert run(peer, site(interval="1h"), job()).end <= 2 * HOUR


def test_cyclecloud_buys_the_first_pool_that_fits_and_retires_after_five_idle_minutes():
    outcome = run("cyclecloud", site(pool(4), pool(1)), job(10))
    assert pools_bought(outcome) == ["p4"] and lives(outcome) == [(60, 600)]


def test_tuned_cyclecloud_buys_the_smallest_pool_and_retires_after_one_idle_minute():
    outcome = run("cyclecloud-tuned", site(pool(4), pool(1)), job(10))
    assert pools_bought(outcome) == ["p1"] and lives(outcome) == [(60, 360)]


def test_cyclecloud_fits_jobs_into_planned_and_booting_nodes():
    outcome = run("cyclecloud", site(), job(slots=3), job(slots=2), job(), job(30, slots=2))
    assert [launched for launched, _ in lives(outcome)] == [0, 0]


def test_cyclecloud_tries_the_next_pool_when_one_is_full():
    outcome = run("cyclecloud", site(pool(1, max_nodes=1), pool(4)), job(), job())
    assert pools_bought(outcome) == ["p1", "p4"]


def test_parallelcluster_adds_up_slots_without_fitting_jobs():
    outcome = run("parallelcluster", site(), *[job(runtime=HOUR, slots=3)] * 4)
    assert [launched for launched, _ in lives(outcome)] == [0, 0, 0, 120]


def test_parallelcluster_retires_a_node_at_its_tenth_idle_check():
    assert lives(run("parallelcluster", site(), job())) == [(0, 240 + 9 * 60)]


def test_a_waiting_job_resets_parallelclusters_idle_count():
    outcome = run("parallelcluster", site(), job(), job(600, runtime=10, slots=4))
    assert lives(outcome) == [(0, 660 + 9 * 60)]


def test_starcluster_waits_fifteen_minutes_and_then_adds_one_node_a_boot_and_a_calm():
    outcome = run("starcluster", site(local_hosts=1), BLOCKER, *[job(runtime=HOUR)] * 12)
    assert [launched for launched, _ in lives(outcome)] == [960, 1260, 1560]


def test_starcluster_leaves_a_backlog_under_one_node_to_the_local_hosts():
    outcome = run("starcluster", site(local_hosts=1), BLOCKER, job(slots=2))
    assert starts(outcome)[1] == (DAY, "local1") and not outcome.nodes


def test_starcluster_strands_a_lone_job_between_a_local_hosts_size_and_a_nodes():
    assert len(run("starcluster", site(local_hosts=1), job(slots=3)).stranded) == 1


def test_the_replay_outlasts_starclusters_wait_threshold():
    assert starts(run("starcluster", site(local_hosts=1), job(slots=4))) == [(1080, "node1")]


def test_starcluster_with_no_slots_buys_at_once_and_keeps_the_node_for_45_minutes():
    assert lives(run("starcluster", site(), job())) == [(0, 45 * 60)]


def test_the_poster_buys_ten_two_core_nodes_for_twenty_jobs_and_keeps_them_55_minutes():
    assert lives(run("poster", site(pool(2)), *[job()] * 20)) == [(0, 55 * 60)] * 10


def test_the_poster_keeps_a_node_that_is_busy_at_its_check_for_another_hour():
    assert lives(run("poster", site(), job(runtime=3200))) == [(0, HOUR + 55 * 60)]


def test_the_poster_stops_at_the_cap_and_goes_on_in_the_next_period():
    outcome = run("poster", site(pool(1), cap="1.5"), job(), job(2 * HOUR))
    assert [launched for launched, _ in lives(outcome)] == [0, DAY]
