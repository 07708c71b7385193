"""Check the EC2 behaviour that we rely on, in both the sandbox's EC2 and the in-memory fake."""

import json
import os
import uuid

import httpx
import pytest

from gridburst.cloud.ec2 import EC2
from gridburst.cloud.refusals import Blame, Refused
from gridburst.cluster.instances import Power
from gridburst.common.errors import Unavailable
from tests.e2e.sandbox import running_sandbox, settings_inside
from tests.world.cloud import error
from tests.world.world import World

pytestmark = pytest.mark.xdist_group(__name__)

USER_DATA = "#!/bin/sh\nexec sleep 600\n" + json.dumps({"lease_until": 0})
FAR_AHEAD = 4_000_000_000


class Twin:
    def __init__(self, settings, client=None, *timing):
        self.settings, self.client, self.timing = settings, client, timing
        self.ec2 = self.installation()

    def installation(self):
        return EC2(self.settings.cloud, uuid.uuid4().hex[:16], self.client, *self.timing)

    def request(self, count=1):
        pool, subnet = self.settings.pools[0], self.settings.cloud.subnets[0]
        volume = self.ec2.root_volume(pool)
        return self.ec2.launch_request("n-1", pool, subnet, volume, USER_DATA, FAR_AHEAD, count)

    def listed(self):
        return {each.id: each.power for each in self.ec2.list_instances().ours}

    def refuse_next_launch(self, code, status):
        if self.client:
            self.client.errors["run_instances"].append(error(code, status))
        else:
            fault = {"action": "RunInstances", "code": code, "status": status}
            httpx.post(os.environ["AWS_ENDPOINT_URL"] + "/sandbox/faults", json={"errors": [fault]})


def a_replayed_token_gives_the_same_batch_and_launches_nothing_new(twin):
    request = twin.request(count=3)
    first = twin.ec2.launch(request)
    assert {each.id for each in twin.ec2.launch(request)} == {each.id for each in first}
    assert twin.listed() == {each.id: Power.ON for each in first}
    assert [each.batch for each in first] == ["n-1"] * 3
    assert len({each.address for each in first} - {None}) == 3


def a_changed_or_spent_token_is_an_unknown_outcome(twin):
    request = twin.request(count=2)
    first, _ = twin.ec2.launch(request)
    with pytest.raises(Unavailable, match="IdempotentParameterMismatch"):
        twin.ec2.launch(request | {"InstanceType": "c7a.xlarge"})
    twin.ec2.terminate([first.id])
    with pytest.raises(Unavailable, match="IdempotentInstanceTerminated"):
        twin.ec2.launch(request)


def an_unknown_id_does_not_spoil_a_termination(twin):
    (instance,) = twin.ec2.launch(twin.request())
    assert twin.ec2.terminate([]) == set()
    assert twin.ec2.terminate(["i-0123456789abcdef0", instance.id]) == {instance.id}
    assert twin.ec2.terminate([instance.id]) == set()  # it had stopped billing before this call
    (ended,) = twin.ec2.list_instances().ours
    assert ended.power in (Power.GOING, Power.GONE)
    assert ended.ended_at >= ended.launched_at


def another_installations_instances_are_counted_but_not_ours(twin):
    twin.ec2.launch(twin.request())
    listing = twin.installation().list_instances()
    assert listing.ours == ()
    assert listing.foreign >= 1


def an_instance_takes_one_of_its_subnets_addresses(twin):
    subnets = twin.settings.subnets
    subnet, before = subnets[0], twin.ec2.free_addresses(subnets)
    twin.ec2.launch(twin.request())
    assert twin.ec2.free_addresses(subnets) == before | {subnet: before[subnet] - 1}


def a_lease_is_read_back_from_its_tag(twin):
    (instance,) = twin.ec2.launch(twin.request())
    twin.ec2.tag_paid_until([instance.id], FAR_AHEAD + 1)
    (listed,) = twin.ec2.list_instances().ours
    assert (instance.paid_until, listed.paid_until) == (FAR_AHEAD, FAR_AHEAD + 1)


def errors_are_sorted_by_what_to_try_next(twin):
    request = twin.request()
    for code, status, blame in (
        ("InsufficientInstanceCapacity", 500, Blame.PLACE),
        ("VcpuLimitExceeded", 400, Blame.QUOTA),
        ("RequestLimitExceeded", 503, Blame.ACCOUNT),
        ("AuthFailure", 401, Blame.ACCOUNT),
    ):
        twin.refuse_next_launch(code, status)
        with pytest.raises(Refused) as caught:
            twin.ec2.launch(request)
        assert caught.value.blame is blame
    twin.refuse_next_launch("InternalError", 500)
    with pytest.raises(Unavailable):
        twin.ec2.launch(request)
    assert twin.listed() == {}


CONTRACT = (
    a_replayed_token_gives_the_same_batch_and_launches_nothing_new,
    a_changed_or_spent_token_is_an_unknown_outcome,
    an_unknown_id_does_not_spoil_a_termination,
    another_installations_instances_are_counted_but_not_ours,
    an_instance_takes_one_of_its_subnets_addresses,
    a_lease_is_read_back_from_its_tag,
    errors_are_sorted_by_what_to_try_next,
)


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with running_sandbox(tmp_path_factory.mktemp("work")) as sandbox:
        yield sandbox


def check_inside(rule):
    rule(Twin(settings_inside()))


@pytest.mark.parametrize("rule", CONTRACT)
def test_the_sandbox(sandbox, rule):
    sandbox.call(check_inside, rule)


@pytest.mark.parametrize("rule", CONTRACT)
def test_the_fake(rule, tmp_path):
    world = World({"state_dir": str(tmp_path)})
    rule(Twin(world.settings, world.ec2, world.sleep, world.monotonic))
