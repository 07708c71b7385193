"""Shares, laws and step times against values worked out apart from this code."""

import random
from fractions import Fraction
from itertools import combinations, permutations

import pytest

from gridburst_agents.backprop import laws, steptime
from gridburst_agents.backprop.balancer import Balancer
from gridburst_agents.backprop.forecast import Cluster, advice, choose, forecast
from gridburst_agents.backprop.shares import Worker, balance, equal_seconds, even_part
from gridburst_agents.backprop.steptime import Core, Link, Step

approx = pytest.approx
CORE, ETHERNET = Core(1e10), Link(50e-6, 125e6)
WIDE, SMALL = (250_000, 120, 5), (784, 256, 10)


def played_out(computing, send, receive):
    """One channel sends to each worker in turn, and then takes results as they are ready."""
    now = len(computing) * send
    for ready in sorted(turn * send + seconds for turn, seconds in enumerate(computing, 1)):
        now = max(now, ready) + receive
    return now


@pytest.mark.parametrize(
    ("samples", "speeds", "transfer", "update", "shares", "seconds", "speedup"),
    [
        (1200, (100, 100, 100), 1.0, 1, {0: 500, 1: 400, 2: 300}, 7, 13 / 7),
        (1000, (50, 200, 100), 0.3, 0.5, {1: 606, 2: 273, 0: 121}, 3.83, 5.5 / 3.83),
        (100, (100, 50, 10), 0.4, 0, {0: 80, 1: 20}, 1.2, 0.833333),
    ],
)
def test_balanced_shares(samples, speeds, transfer, update, shares, seconds, speedup):
    plan = balance(samples, [Worker(speed, transfer) for speed in speeds])
    assert list(plan.sent.items()) == list(shares.items())
    assert plan.seconds + update == approx(seconds)
    assert (samples / max(speeds) + update) / (plan.seconds + update) == approx(speedup)


def test_with_finely_divided_samples_balancing_beats_each_alternative():
    speeds, parts = (200, 100, 50), 10**6
    plan = balance(1000 * parts, [Worker(speed * parts, 0.3) for speed in speeds])
    assert [n / parts for n in plan.sent.values()] == approx([605.714, 272.857, 121.429], abs=1e-3)
    assert plan.seconds + 0.5 == approx(134 / 35)
    assert 5.5 / (plan.seconds + 0.5) == approx(1.436567)
    equal = [1000 / 3 / speed for speed in speeds]
    slowest_first = [(1000 + 0.3 * 850) / 350 - 0.3 * turn for turn in (1, 2, 3)]
    others = [equal[::-1], equal, [1000 / 350] * 3, slowest_first]
    times = [played_out(each, 0.1, 0.2) + 0.5 for each in others]
    assert times == approx([7.466667, 7.666667, 4.057143, 4.085714])


def test_the_formulas_agree_with_playing_a_round_out():
    assert equal_seconds(4, 3, 0.5, 0.5) + 1 == 7
    draw = random.Random(0).randint
    for _ in range(300):
        send, receive, compute = (Fraction(draw(1, 90), 30) for _ in range(3))
        count = draw(1, 6)
        assert equal_seconds(compute, count, send, receive) == played_out(
            [compute] * count, send, receive
        )
        speeds, samples = [draw(1, 50) * 10**6 for _ in range(count)], draw(1, 900) * 10**6
        plan = balance(samples, [Worker(speed, float(send + receive)) for speed in speeds])
        assert sum(plan.sent.values()) == samples
        computing = [share / speeds[index] for index, share in plan.sent.items()]
        assert plan.seconds == approx(played_out(computing, send, receive), abs=1e-5)


def test_no_other_choice_or_order_of_workers_is_better_over_equal_links():
    draw = random.Random(1).uniform
    for _ in range(50):
        speeds, transfer = [draw(1e5, 1e7) for _ in range(4)], draw(0.01, 1)
        best = min(
            (1e7 + transfer * sum(turn * v for turn, v in enumerate(order, 1))) / sum(order)
            for size in range(1, 5)
            for chosen in combinations(speeds, size)
            for order in permutations(chosen)
        )
        plan = balance(10**7, [Worker(speed, transfer) for speed in speeds])
        assert plan.seconds == approx(best, abs=1e-4)


def test_the_coordinator_computes_too_and_a_distant_worker_is_left_out():
    plan = balance(1000, [Worker(10**5, 3.2), Worker(100, 0.5)], own_speed=300)
    assert (plan.sent, plan.kept, plan.seconds) == ({1: 250}, 750, 3.0)


def rounds(balancer, count, speeds, transfer=0.001):
    history = []
    for _ in range(count):
        history.append(balancer.shares(1200))
        for rank, share in history[-1].items():
            balancer.observe(rank, share, share / speeds[rank], transfer if rank else 0)
    return history


def test_shares_follow_speeds_as_they_change_but_not_one_stray_timing():
    balancer = Balancer(2)
    first, *_, last = rounds(balancer, 6, [3000, 1000])
    assert (first, last) == ({0: 600, 1: 600}, {0: 900, 1: 300})
    rounds(balancer, 1, [3000, 1])
    assert rounds(balancer, 1, [3000, 1000]) == [{0: 900, 1: 300}]
    assert rounds(balancer, 4, [1000, 2000])[-1] == {0: 400, 1: 800}


def test_a_worker_that_only_slows_the_rest_is_dropped_until_it_recovers():
    balancer = Balancer(2)
    history = rounds(balancer, 400, [1000, 1000], transfer=2)
    assert 3 < sum(1 in shares for shares in history) < 20
    assert rounds(balancer, 200, [1000, 1000])[-1] == {0: 600, 1: 600}


def test_the_general_laws():
    assert laws.network_amdahl(0.1, 8, 0.0375) == approx(4)
    transfers = 0.02 + 4 * 2 * 0.01
    assert laws.task_parallel([300] * 3, [1e-3, 1e-3, 2e-3], 100, transfers) == approx(1.25)
    assert laws.data_parallel(10, 100, [1] * 4) == approx(10 / 3)
    assert laws.network_amdahl(0, 4) == 4


@pytest.mark.parametrize(
    ("items", "sizes"), [(10, [3, 3, 2, 2]), (120, [5] * 12 + [4] * 15), (5, [1] * 5 + [0] * 3)]
)
def test_even_parts(items, sizes):
    parts = [range(items)[even_part(items, len(sizes), index)] for index in range(len(sizes))]
    assert list(map(len, parts)) == sizes
    assert [item for part in parts for item in part] == list(range(items))


@pytest.mark.parametrize(
    ("widths", "batch", "owners", "operations"),
    [
        ((6, 5, 3), 10, 1, 2846),
        ((6, 5, 3), 10, 4, 1060),
        (WIDE, 1, 1, 180_006_050),
        (WIDE, 256, 1, 30_781_179_050),
    ],
)
def test_operation_counts(widths, batch, owners, operations):
    free = Link(0, float("inf"))
    assert steptime.grid_seconds(Step(widths, batch), Core(1), free, 1, owners) == operations


def predicted(widths, batch, ranks, what="speedup"):
    found = forecast(Step(widths, batch), Cluster(CORE, 1, ETHERNET, ETHERNET), ranks)
    return {
        each.grid_rows or each.layout: getattr(each, what) for each in found if each.ranks == ranks
    }


def test_step_times_of_the_worked_examples():
    seconds = predicted(WIDE, 256, 4, "step_seconds")
    assert [seconds[each] for each in ("star", "complete", 2, 4)] == approx(
        [1.034892, 0.771517, 1.251802, 2.214365], abs=1e-6
    )
    large = predicted(SMALL, 60_000, 8)
    assert [large[each] for each in ("complete", 2, 4, 8, "star")] == approx(
        [3.259, 4.937, 6.599, 7.845, 0.571], abs=1e-3
    )
    small = predicted(SMALL, 256, 8)
    assert max(small.values()) == small[2] == approx(3.269, abs=1e-3)


@pytest.mark.parametrize(
    ("ranks", "speedups"),
    [
        (2, [0.983, 1.966, 0.999, 1.998, 1.230, 1.230]),
        (8, [3.702, 5.443, 6.418, 7.941, 4.911, 1.486]),
        (14, [3.268, 5.442, 10.687, 13.107, 8.160, 1.525]),
        (24, [2.254, 4.278, 14.792, 23.007, 14.574, 1.554]),
        (28, [1.986, 3.743, 16.074, 22.843, 16.139, 1.554]),
    ],
)
def test_speedups_of_a_very_wide_network(ranks, speedups):
    one, many = predicted(WIDE, 1, ranks), predicted(WIDE, 256, ranks)
    found = [one["star"], one["complete"], many["star"], many["complete"], many[2], many[ranks]]
    assert found == approx(speedups, abs=1e-3)


@pytest.mark.parametrize(
    ("widths", "batch", "latency", "nodes", "says"),
    [
        ((64, 64, 10), 4, 0.01, 1, "One rank on one node is best"),
        (SMALL, 256, 0.01, 1, "One node is best: 4 ranks"),
        (WIDE, 256, 0.001, 4, "4 nodes are best: 15 ranks in the complete layout"),
        (WIDE, 256, 0.1, 1, "One node is best"),
    ],
)
def test_the_choice_counts_the_latency_between_nodes(widths, batch, latency, nodes, says):
    cluster = Cluster(CORE, 4, Link(1e-5, 5e9), Link(latency, 125e6))
    found = forecast(Step(widths, batch), cluster, 16)
    assert choose(found).nodes == nodes
    assert advice(found).startswith(says)
