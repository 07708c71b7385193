"""Run the stack's backstop against the sandbox's EC2, as EventBridge and Lambda would."""

import time
from contextlib import suppress
from functools import cached_property
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from gridburst.cloud.backstop import end_overdue
from gridburst.common.units import MINUTE
from gridburst.sandbox import layout

CALLER = "gridburst-backstop"
"""In its User-Agent, so that it does not use up the faults that are meant for the service."""


class Backstop:
    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self.is_on = True

    def run(self) -> None:
        while True:
            time.sleep(MINUTE - time.monotonic() % MINUTE)
            if self.is_on:
                with suppress(BotoCoreError, ClientError):
                    end_overdue(self.client, self._cluster, time.time())

    @cached_property
    def client(self) -> Any:
        return boto3.Session("dummy", "dummy", region_name=layout.REGION).client(
            "ec2",
            endpoint_url=f"http://127.0.0.1:{layout.EC2_PORT}",
            config=Config(user_agent_extra=CALLER),
        )
