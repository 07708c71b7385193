"""Free local slots count as Grid Engine would use them, in every queue."""

import pytest

from gridburst.cluster.configuration import Access, QueueConfig, Quota
from gridburst.cluster.queue import Host, Offer
from tests.autoscaler.decision.builders import bought, decision, job, jobs, local_host, reason
from tests.world.world import POOL

TWO_QUEUES = {"all.q": Offer(2, 2), "long.q": Offer(4, 4)}


def rules(**queues):
    named = {f"{name}.q": fields for name, fields in queues.items()}
    return {"local_queues": {(q, "local0"): QueueConfig(q, **each) for q, each in named.items()}}


def slots_in(queue, slots):
    return Quota(f"by_queue/{queue}", {"slots": str(slots)}, {"queues": (queue,)})


def test_the_slots_of_each_queue_add_up_unless_the_host_has_a_limit_of_its_own():
    assert bought(jobs(8), local=[Host(2, offers=TWO_QUEUES)]) == {"small": 1}
    assert bought(jobs(8), local=[Host(2, offers=TWO_QUEUES, slots_left=4)]) == {"small": 2}


def test_a_host_in_two_queues_is_still_one_host():
    local = [Host(2, offers=TWO_QUEUES)]
    assert bought([job(slots=4, pe="pairs")], local=local) == {"small": 1}
    offers = dict.fromkeys(TWO_QUEUES, Offer(2, 2, {"exclusive": "true"}))
    pool = [POOL | {"resources": {"exclusive": True}}]
    alone = jobs(2, asks={"exclusive": "true"})
    assert bought(alone, local=[Host(2, offers=offers)], pool=pool) == {"small": 1}


def test_a_hosts_memory_is_shared_by_its_queues():
    offers = dict.fromkeys(TWO_QUEUES, Offer(1, 1, {"h_vmem": "3G"}))
    assert bought(jobs(2, asks={"h_vmem": "2G"}), local=[Host(1, offers=offers)]) == {"small": 1}


@pytest.mark.parametrize(
    "long",
    [
        {"access": Access(user_lists=frozenset(["staff"]))},
        {"values": {"h_rt": "60"}},
        {"takes_serial_jobs": False},
    ],
)
def test_a_queue_that_would_refuse_the_job_is_no_help(long):
    host = Host(2, offers=TWO_QUEUES)
    assert bought(jobs(4, time_limit=600), local=[host], config=rules(long=long)) == {"small": 1}


def test_a_local_queue_whose_quota_is_used_up_is_no_help():
    config = {"quota_sets": ((slots_in("long.q", 0),),)}
    assert bought(jobs(4), local=[Host(2, offers=TWO_QUEUES)], config=config) == {"small": 1}


def test_each_queue_of_a_node_is_tried_against_the_quotas():
    config = {"quota_sets": ((slots_in("all.q", 1), slots_in("long.q", 3)),)}
    assert bought(jobs(9), config=config, grid={"queues": [*TWO_QUEUES]}) == {"small": 2}


@pytest.mark.parametrize(
    ("instance_type", "arch", "nodes"),
    [
        ("c7a.large", "lx-amd64", 1),
        ("c7a.large", "lx*", 1),
        ("c7a.large", "linux-x64", 0),
        ("g4dn.xlarge", "lx-amd64", 1),
        ("c7gn.large", "lx-amd64", 0),
        ("c7gn.large", "lx-arm64", 1),
    ],
)
def test_arch_is_that_of_the_instance_type(instance_type, arch, nodes):
    pool = [POOL | {"instance_type": instance_type}]
    assert bought([job(asks={"arch": arch})], pool=pool).total() == nodes


@pytest.mark.parametrize(
    ("asks", "is_never"),
    [
        ({"arch": "linux-x64"}, True),
        ({"arch": "sol-amd64"}, False),
        ({"gpu": 1}, False),  # all are in use now
        ({"gpu": 9}, True),
        ({"matlab": 1}, True),
        ({"mem_total": "10T", "gpu": 1}, True),
    ],
)
def test_a_job_that_no_host_could_ever_take_is_told_so(asks, is_never):
    full = Host(
        0, offers={"all.q": Offer(4, 0, {"arch": "sol-amd64", "gpu": "0", "mem_total": "8G"})}
    )
    config = rules(all={"values": {"gpu": "2"}})
    (why,) = decision([job(asks=asks)], local=[full], config=config).pending_reasons.values()
    assert ("can never start" in why.text) == is_never
    assert ("waits for a local slot" in why.next_step) != is_never


def test_a_job_wider_than_the_whole_cluster_can_never_start():
    assert "never" in reason(job(slots=999, pe="mpi"), local=[4], config=rules(all={}))


def test_a_host_that_is_down_may_yet_have_anything():
    down = local_host(4, {"arch": "lx-amd64"}, reachable=False)
    assert "never" not in reason(job(asks={"model": "x"}), local=[down], config=rules(all={}))
