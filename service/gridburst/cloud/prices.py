"""What AWS charges for an instance type: from the Pricing API, and from the spot price history."""

import json
import math
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import boto3

from gridburst.cloud.refusals import CONFIG, answering
from gridburst.common.errors import Unavailable
from gridburst.common.units import DAY, MICROS_PER_DOLLAR, Micros, Moment, Seconds, utc

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_pricing import PricingClient

PRICING_REGION = "us-east-1"
"""The region that serves the Pricing API, whichever region is being priced."""
SPOT_HISTORY = 7 * DAY

_PLAIN_LINUX = {
    "productFamily": "Compute Instance",
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "tenancy": "Shared",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


class SpotPrices(NamedTuple):
    changes: list[tuple[Moment, Micros]]  # each price an hour, from that moment on, oldest first

    def between(self, start: Moment, end: Moment) -> Iterator[tuple[Micros, Seconds]]:
        """Yield each price that is known to have held in this time, and for how long."""
        ends = [*(moment for moment, _ in self.changes[1:]), end]
        for (since, price), until in zip(self.changes, ends, strict=False):
            yield price, max(min(until, end) - max(since, start), 0)


class Prices:
    """Looks up prices in dollars an hour, for the instance alone."""

    def __init__(self, ec2: "EC2Client", pricing: "PricingClient | None" = None) -> None:
        self._ec2 = ec2
        self._given_pricing = pricing

    def on_demand(self, instance_type: str) -> Decimal:
        region = self._ec2.meta.region_name
        terms = _PLAIN_LINUX | {"regionCode": region, "instanceType": instance_type}
        with answering(f"look up the price of {instance_type}"):
            products = self._pricing.get_products(
                ServiceCode="AmazonEC2",
                Filters=[{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in terms.items()],
            )["PriceList"]
        try:
            (price,) = (
                Decimal(dimension["pricePerUnit"]["USD"])
                for product in products
                for term in json.loads(product)["terms"]["OnDemand"].values()
                for dimension in term["priceDimensions"].values()
            )
            if price > 0:
                return price
        except (ValueError, KeyError, ArithmeticError):
            pass
        raise Unavailable(f"AWS lists no single price above zero for {instance_type} in {region}.")

    def highest_spot(self, instance_type: str, now: Moment) -> Decimal:
        """Return the highest spot price in any zone over the last week."""
        with answering(f"look up the spot price of {instance_type}"):
            pages = self._ec2.get_paginator("describe_spot_price_history").paginate(
                Filters=[{"Name": "instance-type", "Values": [instance_type]}],
                ProductDescriptions=["Linux/UNIX"],
                StartTime=utc(now - SPOT_HISTORY),
            )
            seen = [
                Decimal(each["SpotPrice"]) for page in pages for each in page["SpotPriceHistory"]
            ]
        if not (highest := max(seen, default=None)):
            raise Unavailable(f"EC2 lists no spot price above zero for {instance_type}.")
        return highest

    def spot_history(self, instance_type: str, zone: str, since: Moment) -> SpotPrices:
        with answering(f"look up the spot price of {instance_type}"):
            pages = self._ec2.get_paginator("describe_spot_price_history").paginate(
                Filters=[{"Name": "instance-type", "Values": [instance_type]}],
                AvailabilityZone=zone,
                ProductDescriptions=["Linux/UNIX"],
                StartTime=utc(since),
            )
            listed = [each for page in pages for each in page["SpotPriceHistory"]]
        changes = (
            (int(each["Timestamp"].timestamp()), Decimal(each["SpotPrice"]) * MICROS_PER_DOLLAR)
            for each in listed
        )
        return SpotPrices(sorted((at, math.ceil(price)) for at, price in changes if price > 0))

    @cached_property
    def _pricing(self) -> "PricingClient":
        return self._given_pricing or boto3.Session().client(
            "pricing", region_name=PRICING_REGION, config=CONFIG
        )
