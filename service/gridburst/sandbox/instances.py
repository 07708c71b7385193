"""Keep moto's instances and real machines in step: each ends when the other does."""

import base64
import os
import threading
from copy import copy
from functools import partial
from ipaddress import IPv4Address
from typing import Any

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import StateReason

from gridburst.cluster.configuration import host_name
from gridburst.config import Table
from gridburst.sandbox import layout
from gridburst.sandbox.image import Image
from gridburst.sandbox.machine import Machine

BROKEN_BOOT = b"#!/bin/sh\necho 'Kernel panic - not syncing: VFS: Unable to mount root fs'\n"


class Instances:
    """Hold `lock` around every use, and around every call to moto, which is not thread-safe."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.machines: dict[str, Machine] = {}
        self.image = Image.of_this_machine()
        self.broken_image = False
        os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"  # a thousand, which take a second
        self._backend: Any = ec2_backends[DEFAULT_ACCOUNT_ID][layout.REGION]

    def create_vpc(self) -> Table:
        """Return the `[cloud]` settings that lead to it."""
        backend = self._backend
        vpc = backend.create_vpc(str(layout.NETWORK))
        subnets = [
            backend.create_subnet(vpc.id, str(subnet), availability_zone=layout.REGION + zone)
            for subnet, zone in zip(layout.SUBNETS, "ab", strict=True)
        ]
        group = backend.create_security_group("gridburst", "Gridburst's nodes", vpc.id)
        gateway = backend.create_customer_gateway("ipsec.1", "192.0.2.1", "65000")
        ends = (gateway.id, backend.create_vpn_gateway().id)
        image = backend.register_image("gridburst")
        image.architecture = "x86_64"
        return {
            "vpn_connection": backend.create_vpn_connection("ipsec.1", *ends).id,
            "region": layout.REGION,
            "image": image.id,
            "subnets": [subnet.id for subnet in subnets],
            "security_groups": [group.id],
        }

    def synchronise(self) -> None:
        for instance in self._backend.all_instances():
            machine = self.machines.get(instance.id)
            if machine and instance.state != "running":
                machine.power_off()
            elif not machine and instance.state == "running":
                self._boot(instance)
            if instance.state == "terminated":  # EC2 lets it be terminated again, and moto fails
                instance.terminate = partial(copy, instance._state)

    def end(self, instance_id: str, code: str) -> None:
        """End an instance by other means than an API call."""
        instance = self._backend.get_instance(instance_id)
        if instance.state != "running":
            return
        stays = instance.instance_initiated_shutdown_behavior != "terminate"
        if code == "Client.InstanceInitiatedShutdown" and stays:
            instance.stop()
        else:
            instance.terminate()
        instance.state_reason = StateReason(f"{code}: the instance has ended", code)
        self.synchronise()

    def is_running(self, instance_id: str) -> bool:
        return bool(self._backend.get_instance(instance_id).state == "running")

    def power_on(self, instance_id: str, address: str, user_data: bytes) -> Machine:
        script = BROKEN_BOOT if self.broken_image else user_data
        return Machine(instance_id, host_name(address), address, script, self.image)

    def _boot(self, instance: Any) -> None:
        address = instance.private_ip_address
        if not any(IPv4Address(address) in subnet for subnet in layout.SUBNETS):
            return  # launched outside the sandbox's VPC, so there is no network to boot on
        user_data = base64.b64decode(str(instance.user_data or ""))
        machine = self.power_on(instance.id, address, user_data)
        self.machines[instance.id] = machine
        threading.Thread(target=self._watch, args=(instance.id, machine), daemon=True).start()

    def _watch(self, instance_id: str, machine: Machine) -> None:
        machine.wait_until_off()
        with self.lock:
            self.end(instance_id, "Client.InstanceInitiatedShutdown")
