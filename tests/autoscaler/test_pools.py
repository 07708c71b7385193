"""Pools differ in their queues, images, networks and instance types, and in whom they serve."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from gridburst.cloud import instance_types
from gridburst.cloud.account import Machine
from gridburst.cluster.complexes import Complex
from gridburst.cluster.configuration import QueueConfig
from gridburst.common.errors import Invalid, Unavailable
from gridburst.common.pools import ORDINARY
from gridburst.config import validate
from tests.autoscaler.decision.builders import CONFIG, bought, decision, job, node, reason
from tests.world.cloud import error
from tests.world.world import POOL

GPU = POOL | {"name": "gpu", "instance_type": "g5.xlarge", "price_per_hour": "5"}
BY_RESOURCE = GPU | {"gpus": 1}
BY_QUEUE = GPU | {"queues": ["gpu.q"]}
SOLD_OUT = POOL | {"max_nodes": 0}
MAY_BAR = {"can_bar_jobs": True}


def test_a_job_gets_the_pool_of_its_queue():
    assert bought([job(queues=("gpu.q",))], pool=[POOL, BY_QUEUE]) == {"gpu": 1}
    assert bought([job(queues=("all.q",))], pool=[POOL, BY_QUEUE]) == {"small": 1}


@pytest.mark.parametrize("scarce", [BY_RESOURCE, BY_QUEUE, GPU | {"resources": {"gpu": 1}}])
def test_a_pool_with_gpus_is_not_bought_for_a_job_that_asks_for_none(scarce):
    assert bought([job(), job(asks={"gpu": 0})], pool=[SOLD_OUT, scarce]) == {}
    assert "nothing that pool gpu is kept for" in reason(job(), pool=[scarce])


def test_only_for_names_what_is_scarce_or_opens_the_pool():
    assert bought([job()], pool=[BY_RESOURCE | {"only_for": []}]) == {"gpu": 1}
    roomy = [POOL | {"only_for": ["h_vmem"]}]
    assert bought([job(), job(asks={"h_vmem": "1G"}), job()], pool=roomy) == {"small": 1}


def test_an_ordinary_job_cannot_take_the_gpu_node_of_its_owners_other_job():
    ordinary, special, others = job(tasks="1-99"), job(asks={"gpu": 1}), job(owner="bob")
    config = MAY_BAR | {"complexes": CONFIG.complexes | {ORDINARY: Complex("==")}}
    decided = decision([ordinary, special, others], pool=[POOL, BY_RESOURCE], config=config)
    assert decided.bars.ordinary == {ordinary.job: True}
    assert {(each.pool.name, each.resources.get(ORDINARY)) for each in decided.launches} == {
        ("small", None),
        ("gpu", "false"),
    }
    alone = decision([ordinary, special], [node(pool="gpu")], pool=[BY_RESOURCE], config=config)
    assert alone.bars.ordinary == {ordinary.job: True}
    moved = job(asks={"gpu": 1}, is_ordinary=True)
    assert decision([moved], pool=[BY_RESOURCE], config=config).bars.ordinary == {moved.job: False}


def test_gpus_are_scarce_though_the_cell_has_no_complex_for_them():
    assert bought([job()], pool=[SOLD_OUT, BY_RESOURCE], config={"complexes": {}}) == {}


@pytest.mark.parametrize(("pattern", "nodes"), [("*.q", 0), ("@@any", 0), ("gp*", 1)])
def test_a_pattern_that_fits_an_ordinary_queue_too_asks_for_no_gpu(pattern, nodes):
    assert bought([job(queues=(pattern,))], pool=[SOLD_OUT, BY_QUEUE]).total() == nodes


def test_a_gpu_pool_hides_no_other_pools_refusal():
    closed = {"queues": {"small": (QueueConfig("all.q", closed_because="is closed"),)}}
    assert "is closed" in reason(job(), pool=[POOL, BY_RESOURCE], config=closed)
    assert "too large" in reason(job(slots=3), pool=[POOL, BY_RESOURCE | {"slots": 4}])


def test_a_pool_of_the_first_release_has_the_sites_queues_image_and_network():
    cloud = {"image": "ami-1", "subnets": ["subnet-a"]}
    settings = validate({"pool": [POOL], "grid": {"queues": ["a.q", "b.q"]}, "cloud": cloud}, None)
    (pool,), site = instance_types.with_described_pools(settings).pools, settings.cloud
    assert (pool.slots, pool.memory, pool.gpus, pool.warm) == (2, None, None, ())
    assert settings.grid.queues_of(pool) == ("a.q", "b.q")
    assert (site.image_of(pool), site.subnets_of(pool)) == ("ami-1", ("subnet-a",))


def test_a_job_whose_files_are_on_no_mount_is_barred_from_its_owners_node():
    stray = job()
    queue = {"off_mounts": frozenset([stray.job])}
    assert decision([stray, job()], queue=queue, config=MAY_BAR).bars.add == {stray.job}
    assert not decision([stray, job(owner="bob")], queue=queue, config=MAY_BAR).bars.add


@pytest.mark.parametrize(
    ("traits", "nodes"),
    [({}, 0), ({"owner": "bob"}, 1), ({"project": "x"}, 1), ({"asks": {"cloud": "TRUE"}}, 1)],
)
def test_under_opt_in_only_those_who_have_opted_in_buy(traits, nodes):
    config = {"complexes": CONFIG.complexes, "global_values": {"cloud": "true"}}
    opt_in = {"users": ["bob"], "projects": ["x"]}
    assert bought([job(**traits)], config=config, opt_in=opt_in).total() == nodes


def test_a_pool_launches_with_its_own_image_volume_and_network(new_world):
    own = {"image": "ami-2", "subnets": ["subnet-c"], "security_groups": ["sg-2"]}
    world = new_world(pool=[POOL | own | {"root_volume": "200GiB"}])
    world.grid.qsub()
    world.tick()
    ((_, request),) = (call for call in world.ec2.calls if call[0] == "run_instances")
    (interface,), (volume,) = request["NetworkInterfaces"], request["BlockDeviceMappings"]
    assert (request["ImageId"], volume["Ebs"]["VolumeSize"]) == ("ami-2", 200)
    assert (interface["SubnetId"], interface["Groups"]) == ("subnet-c", ["sg-2"])


def test_a_shortage_tries_each_fallback_type_at_once_before_it_backs_off(new_world):
    types = ["c7a.large", "c6a.large", "c5a.large"]
    world = new_world(pool=[POOL | {"fallback_types": types[1:], "subnets": ["subnet-a"]}])
    world.ec2.errors["run_instances"] += [error("InsufficientInstanceCapacity", 500)] * 4

    def tried():
        return [call["InstanceType"] for name, call in world.ec2.calls if name == "run_instances"]

    world.grid.qsub()
    world.run(120)
    assert tried() == types
    world.run_until(world.ec2.running)
    assert tried() == [*types, *types[:2]]


def test_a_pool_is_priced_at_its_dearest_type_with_its_whole_volume(new_world):
    pool = {"name": "p", "instance_type": "c7a.large", "slots": 2, "root_volume": "672GiB"}
    world = new_world(pool=[pool | {"fallback_types": ["c7i.large"]}])
    prices = {"c7a.large": Decimal(1), "c7i.large": Decimal(2)}
    world.site.cloud.prices = SimpleNamespace(on_demand=prices.get)
    assert world.site.prices.current(world.now, None) == {"p": Decimal("2.1")}


@pytest.mark.parametrize("other", ["c7g.large", "t3.large"])
def test_a_fallback_type_must_suit_the_image_and_the_cap(other):
    with pytest.raises(Invalid, match=r"another architecture|T types"):
        validate({"pool": [POOL | {"fallback_types": [other]}]}, None)


def test_a_pool_of_two_lines_is_described_once_and_then_needs_no_ec2(tmp_path, monkeypatch):
    def unreachable(*_):
        raise Unavailable("EC2 is down.")

    pools = [{"name": "gpu", "instance_type": "g5.xlarge"}, POOL]
    settings = validate({"pool": pools, "service": {"state_dir": str(tmp_path)}}, None)
    monkeypatch.setattr(instance_types.Account, "machine", unreachable)
    with pytest.raises(Unavailable, match="give the pool its slots"):
        instance_types.with_described_pools(settings)
    for machine in (lambda *_: Machine(4, 10 * 2**30, ["x86_64"], 1, False), unreachable):
        monkeypatch.setattr(instance_types.Account, "machine", machine)
        gpu, small = instance_types.with_described_pools(settings).pools
        assert (gpu.slots, gpu.memory, gpu.gpus, small) == (4, 9 * 2**30, 1, settings.pools[1])
