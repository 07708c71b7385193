"""What an image adds to a node's bill: its root volume, and any licence."""

import math
from typing import TYPE_CHECKING, Any

from gridburst.common.errors import Unavailable
from gridburst.common.pools import Pool
from gridburst.common.units import HOUR

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import ImageTypeDef

_BASELINE = {"VolumeType": "gp3", "Iops": 3000, "Throughput": 125}
"""Priced by its size alone. An image may name a dearer type, or more speed."""
_NO_FEE = ("RunInstances", "RunInstances:00g0")  # plain Linux, and Red Hat's own subscriptions
_SUSE = "RunInstances:000g"


def root_volume_of(image: "ImageTypeDef", pool: Pool) -> dict[str, Any]:
    """Return the pool's root volume, encrypted and deleted with its instance."""
    device = image["RootDeviceName"]
    sizes = {
        mapping["DeviceName"]: mapping["Ebs"]["VolumeSize"]
        for mapping in image["BlockDeviceMappings"]
        if "Ebs" in mapping
    }
    if sizes.keys() != {device}:
        raise Unavailable(f"The image {image['ImageId']} must have just a root EBS volume.")
    size = max(sizes[device], math.ceil((pool.root_volume or 0) / 2**30))
    volume = {"VolumeSize": size, "DeleteOnTermination": True, "Encrypted": True}
    return {"DeviceName": device, "Ebs": volume | _BASELINE}


def check_licence(image: "ImageTypeDef", pool: Pool) -> None:
    """Refuse an image that may cost more than the pool's price allows for."""
    operation = image.get("UsageOperation", _NO_FEE[0])
    if operation in _NO_FEE and not image.get("ProductCodes"):
        return
    kind = "the Marketplace" if operation in _NO_FEE else image.get("PlatformDetails", operation)
    # A price that the admin gave is the whole price, but a spot bid must leave the licence out.
    if pool.licence_price is None and (pool.spot or not pool.price_per_hour):
        raise Unavailable(
            f"The image {image['ImageId']} has a licence ({kind}), which AWS bills beside the "
            f"instance. Set pool {pool.name}'s licence_price to its dollars an hour, or to 0."
        )
    if operation == _SUSE and pool.billing % HOUR:
        raise Unavailable(
            f'AWS bills {kind} by the hour. Give pool {pool.name} billing = "hourly".'
        )
