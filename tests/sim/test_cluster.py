from gridburst.common.units import DAY, HOUR
from gridburst.sim.cluster import MOST_INTERRUPTIONS
from gridburst.sim.replay import replay
from tests.sim.builders import job, lives, pool, run, site, starts, trace


class Script:
    """A policy that does `steps[moment]` at that moment, and notes when it was called."""

    def __init__(self, steps):
        self.steps, self.ticks = steps, []

    def tick(self, cluster):
        self.ticks.append(cluster.now)
        self.steps.get(cluster.now, lambda _: None)(cluster)
        return min((moment for moment in self.steps if moment > cluster.now), default=None)


SITE = site(local_hosts=1)
POOL = SITE.pools[0]


def test_jobs_start_in_order_of_submission_whatever_their_sizes():
    outcome = run("local-only", SITE, job(slots=2), job(1), job(2, slots=2), job(3, runtime=50))
    assert [start for start, _ in starts(outcome)] == [0, 100, 200, 100]


def test_a_job_that_fits_nowhere_is_passed_over():
    outcome = run("local-only", SITE, job(), job(1, slots=2), job(2, runtime=10))
    assert [start for start, _ in starts(outcome)] == [0, 100, 2]


def test_a_job_stays_on_one_host():
    outcome = run("local-only", site(local_hosts=2), job(slots=3))
    assert [each.id for each in outcome.stranded] == ["1"] and not outcome.runs


def test_local_hosts_fill_first_and_then_the_oldest_node():
    policy = Script({0: lambda c: c.launch(POOL), 60: lambda c: c.launch(POOL)})
    outcome = replay(trace(job(), *[job(300, slots=2)] * 4), SITE, policy)
    assert [host for _, host in starts(outcome)[1:]] == ["local1", "node1", "node1", "node2"]


def test_a_policy_acts_only_on_the_interval_and_after_that_seconds_events():
    seen = []
    policy = Script({60: lambda cluster: seen.extend(each.id for each in cluster.waiting())})
    replay(trace(job(7, runtime=53, slots=2), job(8, slots=2), job(60)), SITE, policy)
    assert seen == ["3"] and policy.ticks == [60, 180, 300]


def test_a_job_of_no_length_gives_no_second_tick():
    policy = Script({})
    outcome = replay(trace(job(runtime=0, slots=2), job(runtime=0, slots=2)), SITE, policy)
    assert policy.ticks == [0] and outcome.waits == [0, 0]


def test_a_closed_node_keeps_its_job_and_takes_no_more():
    policy = Script({0: lambda c: c.launch(POOL), 180: lambda c: c.close(c.launched[0])})
    outcome = replay(trace(job(runtime=500), job(200)), site(), policy)
    assert starts(outcome) == [(120, "node1")] and len(outcome.stranded) == 1


def test_a_node_takes_no_job_whose_time_limit_is_above_its_longest():
    policy = Script({0: lambda c: c.launch(POOL, longest=HOUR)})
    outcome = replay(trace(job(time_limit=DAY), job(time_limit=HOUR)), site(), policy)
    assert [each.job.id for each in outcome.runs] == ["2"]


def test_an_interrupted_job_keeps_its_place_starts_again_and_is_paid_for_twice():
    def replace_node(cluster):
        cluster.terminate(cluster.launched[0])
        cluster.launch(POOL)

    policy = Script({0: lambda c: c.launch(POOL), 900: replace_node})
    outcome = replay(trace(job(runtime=1000, slots=4), job(1, 680, slots=4)), site(), policy)
    assert starts(outcome) == [(1020, "node2"), (2020, "node2")]
    assert lives(outcome) == [(0, 900), (900, 2700)] and outcome.cost == 3_000_000


def test_a_seed_fixes_the_interruptions():
    def nodes(seed):
        settings = site(pool(spot=True, spot_lifetime="1h"), seed=seed)
        return lives(run("cyclecloud", settings, *[job(runtime=HOUR, slots=4)] * 5))

    assert nodes(1) == nodes(1) != nodes(2)


def test_spot_nodes_live_for_their_lifetime_on_average():
    settings = site(pool(spot=True, spot_lifetime="1h"))
    outcome = run("cyclecloud", settings, *[job(runtime=10 * DAY, slots=4)] * 10)
    mean = sum(end - start for start, end in lives(outcome)) / len(outcome.nodes)
    assert 0.9 * HOUR < mean < 1.1 * HOUR


def test_a_job_that_outlives_every_spot_node_is_given_up():
    outcome = run("cyclecloud", site(pool(spot=True, spot_lifetime="1h")), job(runtime=10 * DAY))
    assert len(outcome.interrupted) == MOST_INTERRUPTIONS and len(outcome.stranded) == 1


def test_a_policy_that_waits_for_ever_does_not_hang_the_replay():
    class Hopeful:
        def tick(self, cluster):
            return cluster.now + DAY

    assert len(replay(trace(job()), site(), Hopeful()).stranded) == 1
