import pytest

from gridburst.common.units import DAY, HOUR
from gridburst.sim.figures import Figures
from gridburst.sim.study import NO_CAP, Result, caps_to_try, compare, run_study
from gridburst.sim.timeline import POINTS, dearest_period, timeline
from gridburst.sim.trace import UNDATED
from tests.sim.builders import job, pool, run, site, trace

DOLLAR = 1_000_000


def test_the_caps_to_try_are_round_and_one_covers_the_uncapped_spend():
    assert caps_to_try(413 * DOLLAR) == {cap * DOLLAR for cap in (100, 200, 300, 500)}


def test_each_alternative_changes_one_thing():
    def result(variant):
        return Result(Figures(0, None, 0, 0, 0), 80 * DOLLAR if variant.cap == NO_CAP else 0)

    rows = compare(site(cap=7, max_wait="10m"), result)
    caps = [row.label for row in rows if row.varies == "cap"]
    assert caps == ["cap $7", "cap $20", "cap $40", "cap $60", "cap $80", "no cap"]
    base = {"policy": "gridburst", "cap": 7 * DOLLAR, "max_wait": 600}
    assert all(row.variant._asdict() | {row.varies: base[row.varies]} == base for row in rows)


def test_a_nodes_cost_is_split_between_the_periods_that_it_lives_in():
    outcome = run("cyclecloud", site(pool(1)), job(DAY - HOUR, runtime=3 * HOUR - 420))
    assert outcome.cost == 3 * DOLLAR and dearest_period(outcome, "day", UNDATED) == 2 * DOLLAR


def test_a_long_timeline_has_few_points_and_still_shows_a_short_burst():
    jobs = [job(), *[job(50 * DAY + 7)] * 9, job(300 * DAY)]
    outcome = run("cyclecloud", site(), *jobs)
    course = timeline(trace(*jobs), outcome, "month")
    assert len(course.moments) <= POINTS + 2
    assert (max(course.waiting), max(course.nodes), course.nodes[-1]) == (9, 3, 0)
    assert (31 * DAY, outcome.nodes[0].cost(outcome.end)) in course.spend
    assert (31 * DAY, 0) in course.spend


@pytest.mark.parametrize(
    ("recorded", "verdict"),
    [
        ((5, 1100, 1900), "close"),
        ((9000, 9000, 9000), "shorter"),
        ((0, 0, 0), "longer"),
        ((0, 0, 9000), "mixed"),
    ],
)
def test_recorded_waits_are_compared_with_a_local_only_replay(recorded, verdict):
    history = trace(*[job(runtime=1000, slots=2, wait=wait) for wait in recorded])
    study = run_study(history, site(local_hosts=1), "cyclecloud", with_comparison=False)
    assert study.realism.replayed.mean == 1000 and study.realism.verdict == verdict
