"""Prices from AWS's answers, which botocore checks against the APIs' own models."""

import json
import re
from decimal import Decimal

import boto3
import pytest
from botocore.stub import Stubber

from gridburst.cloud.prices import Prices
from tests.world.world import POOL

UNPRICED = {name: value for name, value in POOL.items() if name != "price_per_hour"}
VOLUME = Decimal(16) * Decimal("0.10") / (28 * 24)  # the shortest month has the dearest hours


def product(price):
    dimensions = {"priceDimensions": {"a": {"unit": "Hrs", "pricePerUnit": {"USD": price}}}}
    return json.dumps({"terms": {"OnDemand": {"b": dimensions}}})


def quote(world, products, spot=None):
    """AWS gives these answers once, and after that only errors."""
    ec2, pricing = boto3.client("ec2"), boto3.client("pricing")
    with_ec2, with_pricing = Stubber(ec2), Stubber(pricing)
    with_pricing.add_response("get_products", {"PriceList": products})
    for _ in range(400):
        with_pricing.add_client_error("get_products", "AccessDeniedException")
    history = [{"SpotPrice": price} for price in spot or ()]
    with_ec2.add_response("describe_spot_price_history", {"SpotPriceHistory": history})
    with_ec2.activate()
    with_pricing.activate()
    world.site.cloud.prices = Prices(ec2, pricing)


def hourly_price(world):
    world.grid.qsub(rerun=True)
    (launch,) = world.tick().launches
    return launch.pool.price_per_hour


def test_a_looked_up_price_includes_the_root_volume(new_world):
    world = new_world(pool=[UNPRICED])
    quote(world, [product("0.1026400000")])
    assert hourly_price(world) == pytest.approx(Decimal("0.10264") + VOLUME, abs=Decimal("1e-6"))


@pytest.mark.parametrize(("history", "price"), [(["0.03", "0.04"], "0.044"), (["0.2"], "0.1")])
def test_spot_is_priced_above_the_weeks_highest_but_not_above_on_demand(new_world, history, price):
    world = new_world(pool=[UNPRICED | {"spot": True}])
    quote(world, [product("0.1")], history)
    assert hourly_price(world) == pytest.approx(Decimal(price) + VOLUME, abs=Decimal("1e-6"))


@pytest.mark.parametrize("products", [[], [product("0.00")], [product("1"), product("2")], ["{}"]])
def test_a_missing_zero_or_ambiguous_price_never_launches(new_world, products):
    world = new_world(pool=[UNPRICED])
    quote(world, products)
    world.grid.qsub()
    world.tick()
    assert world.ec2.boxes == {}
    assert "Pool small has no price" in world.status().alarms[0]


def test_a_price_that_cannot_be_refreshed_serves_for_a_day(new_world):
    world = new_world(pool=[UNPRICED])
    quote(world, [product("0.1")])
    world.tick()
    world.now += 23 * 3600
    assert hourly_price(world)
    world.now += 2 * 3600
    world.grid.qsub(4)
    assert world.tick().launches == ()


RHEL = {"UsageOperation": "RunInstances:0010", "PlatformDetails": "Red Hat Enterprise Linux"}
SUSE = {"UsageOperation": "RunInstances:000g", "PlatformDetails": "SUSE Linux"}
MARKETPLACE = {"ProductCodes": [{"ProductCodeId": "abc", "ProductCodeType": "marketplace"}]}


@pytest.mark.parametrize(
    ("image", "pool", "advice"),
    [
        (RHEL, UNPRICED, "Red Hat Enterprise Linux.*licence_price"),
        ({"UsageOperation": "RunInstances:0g00"}, UNPRICED, "licence_price"),
        (MARKETPLACE, UNPRICED, "the Marketplace.*licence_price"),
        (MARKETPLACE, POOL | {"spot": True}, "licence_price"),
        (SUSE, POOL, 'billing = "hourly"'),
    ],
)
def test_a_licence_of_unknown_cost_never_launches(new_world, image, pool, advice):
    world = new_world(pool=[pool])
    world.ec2.image = image
    quote(world, [product("0.1")])
    world.grid.qsub(rerun=True)
    world.tick()
    assert world.ec2.boxes == {}
    assert re.search(advice, world.status().alarms[0])


def test_a_licence_is_in_the_price_but_not_in_the_bid(new_world):
    world = new_world(pool=[UNPRICED | {"spot": True, "licence_price": "0.03"}])
    world.ec2.image = MARKETPLACE
    quote(world, [product("0.1")], ["0.04"])
    assert hourly_price(world) == pytest.approx(Decimal("0.074") + VOLUME, abs=Decimal("1e-6"))
    (box,) = world.ec2.running()
    assert box.request["InstanceMarketOptions"]["SpotOptions"]["MaxPrice"] == "0.044000"


def test_a_given_price_is_taken_to_cover_the_licence_and_the_volume_is_of_the_priced_type(world):
    fast = {"VolumeSize": 16, "VolumeType": "io2", "Iops": 8000}
    world.ec2.image = RHEL | {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": fast}]}
    assert hourly_price(world) == 1
    (box,) = world.ec2.running()
    volume = box.request["BlockDeviceMappings"][0]["Ebs"]
    assert (volume["VolumeType"], volume["Iops"], volume["Throughput"]) == ("gp3", 3000, 125)
