"""Default caps, groups, top-ups, warnings and reloading."""

import grp
import pwd
from decimal import Decimal

import pytest
import tomli_w

from gridburst.autoscaler.reloading import reload
from gridburst.budget import operations as budgets
from gridburst.common.errors import Forbidden, Invalid, NotFound
from gridburst.config import merged
from tests.world.world import ADMIN, HOURLY, MEMBER, NOON, SETTINGS

GROUP = grp.getgrgid(pwd.getpwnam(MEMBER.user).pw_gid).gr_name
DOLLAR = 1_000_000


@pytest.mark.sql_matters
def test_a_default_cap_gives_each_user_their_own(new_world):
    world = new_world(budget={"users": {"*": {"cap": "2"}, "cat": {"cap": "3"}}}, pool=[HOURLY])
    for owner in ("ann", "bob", "cat"):
        world.grid.qsub(5, owner=owner, slots=2, runtime=3000, h_rt=3000)
    world.run(7500)
    assert world.charged() == {"ann": 2, "bob": 2, "cat": 3}
    assert {each.scope for each in world.pending()} == {"user:ann", "user:bob", "user:cat"}
    assert [each.scope for each in budgets.budgets(world.site, MEMBER)] == ["site", "user:daemon"]
    listed = {each.scope for each in budgets.budgets(world.site, ADMIN)}
    assert listed == {"site", "user:*", "user:ann", "user:bob", "user:cat"}


@pytest.mark.parametrize(
    ("projects", "name"),
    [({"maps": {"cap": "1", "groups": [GROUP]}}, "maps"), ({"*": {"cap": "1"}}, f"@{GROUP}")],
)
def test_leaving_out_the_project_escapes_nothing(new_world, projects, name):
    world = new_world(budget={"projects": projects}, pool=[HOURLY])
    world.grid.qsub(3, slots=2, runtime=3000, h_rt=3000)
    world.run(7500)
    assert world.charged("project") == {name: 1}
    assert [each.scope for each in world.pending()] == [f"project:{name}"]


def test_a_misspelt_group_is_an_alarm(new_world):
    world = new_world(budget={"projects": {"maps": {"cap": "1", "groups": ["nosuch"]}}})
    world.tick()
    assert world.status().alarms == ["Project maps names the unknown Unix group nosuch."]


@pytest.mark.sql_matters
@pytest.mark.parametrize("scope", ["site", "user:daemon"])
def test_a_top_up_undoes_a_denial_and_serves_any_job(new_world, scope):
    budget = {"cap": "0"} if scope == "site" else {"users": {"*": {"cap": "0"}}}
    world = new_world(budget=budget, pool=[HOURLY])
    denied = world.grid.qsub(slots=2, runtime=3000, h_rt=3000)
    world.tick()
    world.answer(approve=False)
    assert budgets.top_up(world.site, ADMIN, scope, 2 * DOLLAR).approved == "2.00"
    later = [world.grid.qsub(slots=2, runtime=3000, h_rt=3000) for _ in range(2)]
    world.run(300)
    assert [job.starts for job in (denied, *later)] == [1, 1, 0]
    assert [request.jobs for request in world.pending()] == [[later[1].number]]


def test_a_top_up_is_not_swallowed_by_an_earlier_overrun(new_world):
    world = new_world(budget={"cap": "0"}, pool=[HOURLY])
    world.grid.qsub(2, slots=2, runtime=3000, h_rt=3000)
    world.tick()
    world.answer()
    world.run(300)
    budgets.top_up(world.site, ADMIN, "site", DOLLAR)
    job = world.grid.qsub(slots=2, runtime=3000, h_rt=3000)
    world.run(300)
    assert (job.starts, world.pending()) == (1, [])


def test_a_top_up_ends_with_its_period(new_world):
    world = new_world(start=NOON + 12 * 3600 - 60, budget={"cap": "0", "period": "day"})
    budgets.top_up(world.site, ADMIN, "site", 9 * DOLLAR)
    world.run(120)
    assert world.budget()["approved"] == 0


def test_only_an_admin_tops_up_and_only_a_budget_that_exists(new_world):
    world = new_world(budget={"users": {"*": {"cap": "1"}}})
    with pytest.raises(Forbidden):
        budgets.top_up(world.site, MEMBER, "user:daemon", DOLLAR)
    for scope in ("project:maps", "user:*", "user:", "user", "job:7", "job:x", "ann"):
        with pytest.raises(NotFound):
            budgets.top_up(world.site, ADMIN, scope, DOLLAR)


@pytest.mark.sql_matters
def test_a_budget_is_warned_of_once_at_four_fifths_with_its_forecast(new_world):
    world = new_world(budget={"period": "day", "users": {"*": {"cap": "1"}}})
    world.grid.qsub(owner="ann", runtime=3000, h_rt=3100)
    world.run(2700)
    assert not [each for each in world.events() if "% spent" in each]
    world.run(1800)
    (warning,) = (each for each in world.events() if "% spent" in each)
    assert warning.startswith("The user:ann budget is 8")
    site = budgets.budgets(world.site, ADMIN)[0]
    day_so_far = (12 * 3600 + 4500) / 86400
    assert float(site.forecast) == pytest.approx(float(site.spent) / day_so_far, abs=1e-5)


@pytest.fixture
def edit(new_world, tmp_path):
    world = new_world(budget={"cap": "0"})
    world.site.settings_file = file = tmp_path / "site.toml"
    given = merged(SETTINGS, {"service": {"state_dir": str(tmp_path)}, "budget": {"cap": "0"}})

    def write(**changes):
        file.write_text(tomli_w.dumps(merged(given, changes)))
        return world

    return write


def test_a_reloaded_cap_funds_a_denied_job(edit):
    world = edit(budget={"cap": "5"})
    job = world.grid.qsub()
    world.tick()
    world.answer(approve=False)
    assert reload(world.site, "root").changed == ["budget.cap"]
    world.run(600)
    assert (job.ending, world.budget()["cap"]) == ("finished", Decimal(5))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scaling": {"intervall": "1m"}}, "intervall is not a setting"),
        ({"service": {"listen": "127.0.0.1:1"}}, "service.listen needs a restart"),
        ({"cloud": {"image": ""}}, "cloud.image"),
    ],
)
def test_a_bad_file_changes_nothing(edit, change, cause):
    world = edit(budget={"cap": "5"}, **change)
    with pytest.raises(Invalid, match=cause):
        reload(world.site, "root")
    assert world.budget()["cap"] == 0
    assert cause in world.events()[-1]
