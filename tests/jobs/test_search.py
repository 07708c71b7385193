import pytest

from gridburst.jobs import search
from gridburst.jobs.search import Filter, find_jobs
from gridburst.store.paging import Window
from tests.world.world import ADMIN, EVERYTHING, MEMBER

pytestmark = pytest.mark.sql_matters


@pytest.fixture
def world(new_world):
    world = new_world(pool=[])
    world.grid.qsub(name="BWA_align", project="bio")
    world.grid.qsub(name="bwa%index", held=True)
    world.grid.qsub(name="align", owner="nobody", project="bio")
    world.tick()
    world.submit(name="bwa-sort", placement={"project": "bio"})
    return world


@pytest.mark.parametrize("most_counted", [1, 100], ids=["many match", "few match"])
@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({}, "j1 3 2 1"),
        ({"search": " Bwa "}, "j1 2 1"),
        ({"search": "align"}, "3"),
        ({"search": "b*x"}, "2"),
        ({"search": "bwa_"}, "1"),
        ({"search": "bwa%"}, "2"),
        ({"search": "' OR 1 --"}, ""),
        ({"search": "J1"}, "j1"),
        ({"search": "4"}, "j1"),
        ({"search": "1"}, "j1 1"),
        ({"search": "9" * 30}, ""),
        ({"state": "held"}, "2"),
        ({"user": "nobody"}, "3"),
        ({"project": "bio"}, "j1 3 1"),
        ({"source": "qsub", "project": "bio", "search": "bwa"}, "1"),
        ({"source": "gridburst"}, "j1"),
    ],
    ids=str,
)
def test_what_is_found(world, monkeypatch, most_counted, wanted, expected):
    monkeypatch.setattr(search, "MOST_COUNTED", most_counted)
    found, count = (
        find_jobs(world.database, ADMIN, Filter(**wanted), EVERYTHING),
        len(expected.split()),
    )
    assert [job.id for job in found.items] == expected.split()
    assert (found.total, found.total_is_exact) == (min(count, most_counted), count <= most_counted)


@pytest.mark.parametrize("wanted", [{"user": "nobody"}, {"search": "3"}, {"search": "align"}])
def test_a_member_neither_finds_nor_counts_anothers_job(world, wanted):
    found = find_jobs(world.database, MEMBER, Filter(**wanted), EVERYTHING)
    assert (found.items, found.total) == ([], 0)


def test_a_search_pages(world):
    second = find_jobs(world.database, ADMIN, Filter(search="bwa"), Window(limit=1, offset=1))
    assert ([job.id for job in second.items], second.next_offset, second.total) == (["2"], 2, 3)


@pytest.mark.parametrize(
    ("most", "wanted", "expected", "is_cut"),
    [(4, {}, ["3", "1"], False), (3, {}, ["3"], True), (3, {"project": "bio"}, ["3", "1"], False)],
)
def test_a_search_inside_names_says_if_it_left_older_jobs_out(
    world, monkeypatch, most, wanted, expected, is_cut
):
    monkeypatch.setattr(search, "MOST_COUNTED", most)
    found = find_jobs(world.database, ADMIN, Filter(search="*align", **wanted), EVERYTHING)
    assert ([job.id for job in found.items], found.is_recent_only) == (expected, is_cut)
