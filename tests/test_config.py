from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest

from gridburst.common.errors import Invalid
from gridburst.config import cron_trigger, load_settings

POOL = '[[pool]]\nname = "a"\ninstance_type = "c7a.large"\nslots = 2\nprice_per_hour = "0.1"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "site.toml").write_bytes(text.encode())
        return load_settings(tmp_path / "site.toml")

    return load


def test_the_defaults_spend_nothing_and_listen_on_loopback(load):
    settings = load("")
    assert (settings.budget.cap, settings.scaling.interval) == (0, 60)
    assert settings.service.listen.startswith("127.0.0.1:")
    assert not settings.jobs.allow_root


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load("\ufeff" + POOL.replace("\n", "\r\n")) == load(POOL)


def test_the_environment_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("GRIDBURST_BUDGET__CAP", "7.50")
    monkeypatch.setenv("POOL", "not ours")
    budget = load('[budget]\ncap = "1"\nperiod = "week"').budget
    assert (budget.cap, budget.period) == (Decimal("7.50"), "week")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[budget]\ncapp = 1", "budget.capp is not a setting"),
        ("[budget]\ncap = -1", "budget.cap"),
        ("[budget]\ncap = nan", "budget.cap"),
        ("[budget", "not valid UTF-8 TOML"),
        ('[scaling]\ninterval = "soon"', 'like "90s"'),
        ('[scaling]\ncron = "often"', "scaling.cron"),
        ('[scaling]\ncron = "* * * * 1-5"', "name the weekdays"),
        (POOL + 'billing = "40s"', "must be shorter than the billing period of pool a"),
        (POOL + 'billing = "weekly"', '"per-second", "hourly"'),
        (POOL + POOL, "two pools are named a"),
        (POOL.replace('"0.1"', '"0"'), "pool.1.price_per_hour"),
        (POOL + "resources = { slots = 4 }", "Gridburst sets slots itself"),
        (POOL + 'resources = { gpu = "1,local_only=true" }', "pool.1.resources.gpu"),
        (POOL.replace("c7a", "t3"), "CPU credits"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(Invalid) as caught:
        load(text)
    assert message in str(caught.value)


@pytest.mark.parametrize("path", ["demo", "simulate"])
def test_the_examples_load(path):
    assert load_settings(Path(f"examples/{path}.toml")).pools


@pytest.mark.parametrize(
    ("line", "day"), [("0 12 20 * fri", 13), ("0 12 11 * fri", 11), ("0 12 */2 * sat", 21)]
)
def test_cron_takes_either_a_day_of_the_month_or_a_weekday_unless_one_is_a_star(line, day):
    tuesday = datetime(2026, 3, 10).astimezone()
    assert cron_trigger(line).get_next_fire_time(None, tuesday).day == day
