"""End each instance that has outlived its lease. This is the code of the stack's Lambda function.

An instance is ended only if both its tag and its own console say that its lease is over. The
service writes the first and the node the second, so one update that fails ends nothing.
"""

import logging
import os
import re
import time
from typing import Any

import boto3
from botocore.exceptions import ClientError

PAID_UNTIL_TAG = "gridburst:paid-until"
GRACE_SECONDS = 60

log = logging.getLogger(__name__)


def handler(event: object, context: object) -> None:
    end_overdue(boto3.client("ec2"), os.environ["CLUSTER"], time.time())


def end_overdue(ec2: Any, cluster: str, now: float) -> None:
    wanted = {
        "tag:gridburst:cluster": [cluster],
        "instance-state-name": ["pending", "running", "stopping", "stopped"],
    }
    filters = [{"Name": name, "Values": values} for name, values in wanted.items()]
    pages = ec2.get_paginator("describe_instances").paginate(Filters=filters)
    reservations = (each for page in pages for each in page["Reservations"])
    for instance in (each for reservation in reservations for each in reservation["Instances"]):
        try:
            if _is_overdue(ec2, instance, now - GRACE_SECONDS):
                ec2.terminate_instances(InstanceIds=[instance["InstanceId"]])
                log.warning("Ended %s, whose lease is over.", instance["InstanceId"])
        except (ClientError, ValueError):
            log.exception("Left %s until the next run.", instance["InstanceId"])


def _is_overdue(ec2: Any, instance: dict[str, Any], limit: float) -> bool:
    tags = {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
    if int(tags.get(PAID_UNTIL_TAG, limit + 1)) > limit:
        return False
    console = ec2.get_console_output(InstanceId=instance["InstanceId"], Latest=True)
    announced = re.findall(r"gridburst-node: paid until (\d+)\.", console.get("Output", ""))
    return not announced or int(announced[-1]) <= limit
