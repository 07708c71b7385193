"""A node is bought only if the site's own rules would let the job start on it."""

import pytest

from gridburst.cluster.complexes import Complex
from gridburst.cluster.configuration import Access, Environment, QueueConfig, Quota
from tests.autoscaler.decision.builders import (
    CONFIG,
    bought,
    decision,
    job,
    jobs,
    local_host,
    node,
    reason,
    transitions,
)
from tests.world.world import NOON, POOL

SMALL = POOL | {"memory": "4GiB"}
ROOMY = POOL | {"name": "roomy", "memory": "32GiB", "price_per_hour": "2"}
GPU = POOL | {"name": "gpu", "price_per_hour": "5", "resources": {"gpu": 1, "model": "a10g"}}
POOLS = {"pool": [SMALL, ROOMY, GPU | {"memory": "4GiB"}]}


def in_queue(**fields):
    return {"queues": {"small": (QueueConfig("all.q", **fields),)}}


def quota(limit, each=(), **filters):
    return {"quota_sets": ((Quota("fair/1", {"slots": str(limit)}, filters, each),),)}


def test_a_large_memory_job_gets_the_large_pool_and_a_small_one_does_not():
    assert bought([job(asks={"h_vmem": "20G"})], **POOLS) == {"roomy": 1}
    assert bought([job(asks={"h_vmem": "1G"})], **POOLS) == {"small": 1}


def test_a_per_slot_request_is_multiplied_by_the_slots():
    assert bought([job(slots=2, asks={"h_vmem": "2G"})], **POOLS) == {"small": 1}
    assert bought([job(slots=2, asks={"h_vmem": "3G"})], **POOLS) == {"roomy": 1}


def test_memory_that_is_not_consumable_must_fit_but_is_not_used_up():
    assert bought(jobs(4, asks={"h_vmem": "3G"}), pool=[SMALL]) == {"small": 4}
    assert bought(jobs(4, asks={"mem_free": "3G"}), pool=[SMALL]) == {"small": 2}
    assert bought([job(asks={"mem_free": "5G"})], pool=[SMALL]) == {}


def test_a_sites_own_name_for_memory_and_its_default_request_count():
    own = {"complexes": CONFIG.complexes | {"ram": Complex(consumed_per="slot", default="3G")}}
    assert bought(jobs(4), pool=[SMALL], config=own, grid={"memory_resources": ["ram"]}) == {
        "small": 4
    }


def test_a_new_host_is_given_only_the_resources_that_the_site_defines():
    (launch,) = decision([job()], pool=[SMALL]).launches
    assert launch.resources == {"h_vmem": "4096M", "mem_free": "4096M", "local_only": "false"}


def test_memory_in_use_on_a_node_is_not_counted_again():
    hungry = {"asks": {"h_vmem": "3G"}}
    assert bought([job(**hungry)], [node(running=[job(**hungry)])], pool=[SMALL]) == {"small": 1}
    assert bought([job()], [node(running=[job(**hungry)])], pool=[SMALL]) == {}


def test_a_free_local_slot_without_the_memory_is_no_help():
    lean = local_host(4, values={"h_vmem": "1G"})
    assert bought([job(asks={"h_vmem": "2G"})], local=[lean], pool=[SMALL]) == {"small": 1}
    assert bought([job(asks={"h_vmem": "1G"})], local=[lean], pool=[SMALL]) == {}


def test_a_per_job_gpu_counts_once_however_many_slots_the_job_has():
    assert bought(jobs(3, slots=2, asks={"gpu": 1}), **POOLS) == {"gpu": 3}
    assert bought(jobs(3, asks={"gpu": 1}), **POOLS) == {"gpu": 3}


@pytest.mark.parametrize(("model", "nodes"), [("a10g", 1), ("a*|v100", 1), ("!a10g", 0)])
def test_a_string_request_is_a_pattern(model, nodes):
    assert bought([job(asks={"model": model})], **POOLS).total() == nodes


def test_a_job_that_no_pool_can_serve_is_told_why_and_holds_no_node():
    greedy = job(asks={"gpu": 2})
    assert reason(greedy, **POOLS) == "asking for gpu=2, which no pool can give"
    assert transitions([greedy], [node()], **POOLS) == {"n1": "retiring"}


def test_a_pool_with_a_forced_resource_takes_only_jobs_that_ask_for_it():
    forced = {"complexes": CONFIG.complexes | {"gpu": Complex(consumed_per="job", forced=True)}}
    assert bought([job()], pool=[GPU], config=forced) == {}
    assert bought([job(asks={"gpu": 1})], pool=[GPU], config=forced) == {"gpu": 1}


def test_an_exclusive_job_gets_a_node_to_itself():
    pool = [POOL | {"resources": {"exclusive": True}}]
    assert bought([*jobs(2, asks={"exclusive": "true"}), job()], pool=pool) == {"small": 3}


def test_only_the_free_licences_buy_nodes():
    def licences(free):
        return {
            "config": {"global_values": {"matlab": "6"}},
            "queue": {"global_values": {"matlab": str(free)}},
        }

    assert bought(jobs(20, asks={"matlab": 1}), **licences(4)) == {"small": 2}
    assert reason(job(asks={"matlab": 1}), **licences(0)) == (
        "waiting for the licence or global resource matlab (0 of 6 free)"
    )


def test_a_quota_counts_what_runs_and_what_is_ahead_for_each_user_apart():
    each_user = quota(4, each=("users",), users=("*",))
    busy = node(running=jobs(2))
    assert bought(jobs(10), [busy], config=each_user) == {"small": 1}
    assert bought([*jobs(10), *jobs(10, owner="bob")], [busy], config=each_user) == {"small": 3}
    assert reason(job(), [busy], ahead=jobs(2), config=each_user) == (
        "waiting for slots under the quota fair/1 for ann (0 of 4 free after the jobs ahead of it)"
    )


def test_a_quota_binds_only_those_whom_it_names():
    assert bought(jobs(4), config=quota(0, users=("!ann",))) == {"small": 2}
    assert bought(jobs(4), config=quota(0, hosts=("local*",))) == {"small": 2}
    assert bought(jobs(4), config=quota(0, hosts=("@gridburst.small",))) == {}


def test_a_quota_on_each_host_thins_out_each_node():
    assert bought(jobs(4), config=quota(1, each=("hosts",), hosts=("*",))) == {"small": 4}


def test_maxujobs_and_max_aj_instances_limit_the_demand():
    assert bought(jobs(20), [node(running=jobs(2))], config={"tasks_per_user": 6}) == {"small": 2}
    assert bought([job(tasks="1-100")], config={"tasks_per_array": 6}) == {"small": 3}


def test_a_job_for_tomorrow_buys_nothing():
    assert "(-a)" in reason(job(number=5), queue={"postponed": frozenset([5])})
    assert bought([job(number=5)], queue={"postponed": frozenset([5])}) == {}


def test_access_lists_and_project_lists_keep_jobs_from_buying():
    staff = in_queue(access=Access(user_lists=frozenset(["staff"])))
    staff["user_lists"] = {"ann": frozenset(["staff"])}
    assert bought([job(), *jobs(9, owner="bob")], config=staff) == {"small": 1}
    barred = in_queue(access=Access(barred_projects=frozenset(["secret"])))
    assert "access or project list" in reason(job(project="secret"), config=barred)


def test_a_queues_time_limit_and_its_list_of_environments_apply():
    short = in_queue(values={"h_rt": "1:0:0"}, environments=["mpi"])
    assert bought([job(time_limit=3600)], config=short) == {"small": 1}
    assert bought([job(time_limit=3601)], config=short) == {}
    assert bought([job(slots=2, pe="smp")], config=short) == {}


def test_a_queues_limit_on_memory_bounds_each_job_and_is_not_used_up():
    limited = in_queue(values={"h_vmem": "2G"}, limits=["h_vmem"])
    assert bought(jobs(2, asks={"h_vmem": "2G"}), pool=[SMALL], config=limited) == {"small": 1}
    assert bought([job(asks={"h_vmem": "3G"})], pool=[SMALL], config=limited) == {}


def test_a_range_buys_the_least_that_starts_the_job():
    assert bought([job(slots=4, most_slots=64, pe="mpi")]) == {"small": 2}
    assert bought([job(slots=3, most_slots=9, pe="pairs")]) == {"small": 2}


def test_a_wildcard_finds_an_environment_that_fits():
    assert bought([job(slots=6, pe="*mp*")]) == {"small": 3}


def test_an_environments_own_slots_are_a_limit():
    narrow = {"environments": {"mpi": Environment("$fill_up", slots=8)}}
    assert bought(jobs(5, slots=4, pe="mpi"), config=narrow) == {"small": 4}


@pytest.mark.parametrize(
    "traits",
    [{"owner": "bob"}, {"owner": "cy"}, {"project": "x"}, {"asks": {"local_only": "TRUE"}}],
)
def test_local_only_work_buys_nothing_and_holds_no_node(traits):
    options = {
        "local_only": {"users": ["bob", "@medics"], "projects": ["x"]},
        "config": {"unix_groups": {"cy": "@medics"}},
    }
    assert bought([job(**traits), job()], **options) == {"small": 1}
    assert "local_only" in reason(job(**traits), **options)
    assert transitions([job(**traits)], [node()], **options) == {"n1": "retiring"}


def test_a_job_that_goes_on_waiting_beside_a_free_local_slot_buys_a_node():
    for waited, nodes in ((60, 0), (120, 1)):
        offered = {"offered_at": {"7.0 local": NOON - waited}}
        assert bought([job(number=7)], local=[4], snapshot=offered).total() == nodes


def test_when_nodes_idle_beside_waiting_jobs_their_like_stop_the_growth():
    waiting = [job(number=number) for number in range(1, 50)]
    offered = {"offered_at": {f"{number}.0 cloud": NOON - 600 for number in (1, 2, 3)}}
    assert bought([*waiting, job(slots=2)], snapshot=offered) == {"small": 1}
