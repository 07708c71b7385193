"""The sandbox's EC2 endpoint: moto, behind a layer that behaves as EC2 does where we depend on it.

The layer adds client tokens, the limit on user data, late listings, real consoles, tunnels'
health, the vCPU quota, the backstop's rule and the metadata service. Its routes under `/sandbox`
inject faults.
"""

import base64
import logging
import re
import threading
import time
from collections import defaultdict, deque
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from xml.etree import ElementTree

from flask import Flask, Response, abort, jsonify, request
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

from gridburst.sandbox import layout
from gridburst.sandbox.backstop import CALLER, Backstop
from gridburst.sandbox.image import Image
from gridburst.sandbox.instances import Instances
from gridburst_agents.node.links import REBALANCE, SPOT_NOTICE

MAX_USER_DATA_BYTES = 16 * 1024
SPOT_NOTICE_SECONDS = 120
VCPU_QUOTA = 1024
_READS = ("Describe", "Get")


class Endpoint:
    def __init__(self, instances: Instances, backstop: Backstop) -> None:
        self._instances = instances
        self._backstop = backstop
        self._moto = create_backend_app("ec2")
        self._launches: dict[str, tuple[dict[str, str], bytes]] = {}  # by client token
        self._errors: dict[str, deque[dict[str, Any]]] = defaultdict(deque)  # by action
        self._listing_lag = 0.0
        self._tunnels_down = 0
        self._listed_from: dict[str, float] = {}
        self._warnings: set[tuple[str | None, str]] = set()  # by address, as a path in the metadata

        self.app = Flask(__name__)
        self.app.post("/")(self._call)
        self.app.post("/sandbox/faults")(self._set_faults)
        self.app.post("/sandbox/image")(self._set_image)
        self.app.post("/sandbox/instances/<instance>/<mishap>")(self._befall)
        self.app.put("/latest/api/token")(self._metadata_token)
        self.app.get("/latest/meta-data/<path:warning>")(self._warning)

    def start(self, host: str, port: int) -> int:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server(host, port, self.app, threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.port

    def _call(self) -> Response:
        request.get_data()  # cached now, so that moto can have the body after we have parsed it
        match request.headers.get("X-Amz-Target", "").rpartition(".")[2]:
            case "GetServiceQuota":
                return jsonify(Quota={"Value": VCPU_QUOTA})
            case "DescribeRule":
                return jsonify(State="ENABLED" if self._backstop.is_on else "DISABLED")
            case "ListTargetsByRule":
                return jsonify(Targets=[{"Id": "backstop", "Arn": "backstop"}])
        call = request.form.to_dict()
        with self._instances.lock:
            queued = self._errors[call.get("Action", "")]
            is_spared = CALLER in request.user_agent.string
            fault = queued.popleft() if queued and not is_spared else None
            if fault and not fault.get("after"):
                return _error(fault["code"], fault.get("status", 400))
            response = self._answer(call)
        return _error(fault["code"], fault.get("status", 500)) if fault else response

    def _answer(self, call: dict[str, str]) -> Response:
        match call.get("Action", ""):
            case "RunInstances":
                return self._run_instances(call)
            case "DescribeInstances":
                return self._without_new_instances(self._forward())
            case "DescribeVpnConnections":
                return self._with_tunnels(self._forward())
            case "GetConsoleOutput" if machine := self._instances.machines.get(call["InstanceId"]):
                output = base64.b64encode(machine.console()).decode()
                body = f"<instanceId>{call['InstanceId']}</instanceId><output>{output}</output>"
                return _xml(f"<GetConsoleOutputResponse>{body}</GetConsoleOutputResponse>")
            case _:
                return self._forward()

    def _run_instances(self, call: dict[str, str]) -> Response:
        if len(base64.b64decode(call.get("UserData", ""))) > MAX_USER_DATA_BYTES:
            return _error("InvalidParameterValue", 400)
        if earlier := self._launches.get(call.get("ClientToken", "")):
            first_call, reply = earlier
            if call != first_call:
                return _error("IdempotentParameterMismatch", 400)
            if not all(map(self._instances.is_running, _instance_ids(reply))):
                return _error("IdempotentInstanceTerminated", 400)
            return _xml(reply)
        # moto launches the least that is asked for, and EC2 the most.
        response = self._forward(urlencode(call | {"MinCount": call.get("MaxCount", "1")}))
        if response.status_code == 200:
            listed_from = time.monotonic() + self._listing_lag
            self._listed_from |= dict.fromkeys(_instance_ids(response.data), listed_from)
            if token := call.get("ClientToken"):
                self._launches[token] = call, response.data
        return response

    def _without_new_instances(self, response: Response) -> Response:
        hidden = {id_ for id_, moment in self._listed_from.items() if moment > time.monotonic()}
        if not hidden or response.status_code != 200:
            return response
        listing = ElementTree.fromstring(response.data)
        for instances in listing.iterfind(".//{*}instancesSet"):
            instances[:] = [i for i in instances if i.findtext("{*}instanceId") not in hidden]
        return _xml(ElementTree.tostring(listing))

    def _with_tunnels(self, response: Response) -> Response:
        tunnels = "".join(
            f"<item><outsideIpAddress>198.51.100.{number}</outsideIpAddress><status>"
            f"{'DOWN' if number <= self._tunnels_down else 'UP'}</status>"
            "<acceptedRouteCount>1</acceptedRouteCount></item>"
            for number in (1, 2)
        )
        end = "</vpnConnectionId>"
        body = response.data.decode().replace(end, f"{end}<vgwTelemetry>{tunnels}</vgwTelemetry>")
        return _xml(body, response.status_code)

    def _forward(self, body: str | None = None) -> Response:
        headers = {name: value for name, value in request.headers if name != "Content-Length"}
        answer = self._moto.test_client().post(
            "/", data=body or request.get_data(), headers=headers
        )
        if not request.form.get("Action", "").startswith(_READS):
            self._instances.synchronise()
        return _xml(answer.data, answer.status_code)

    def _set_faults(self) -> dict[str, str]:
        faults = request.get_json(force=True)
        with self._instances.lock:
            for error in faults.get("errors", ()):
                self._errors[error["action"]].extend([error] * error.get("times", 1))
            self._listing_lag = faults.get("listing_lag", self._listing_lag)
            self._tunnels_down = faults.get("tunnels_down", self._tunnels_down)
            self._backstop.is_on = faults.get("backstop", self._backstop.is_on)
            self._instances.broken_image = faults.get("broken_image", self._instances.broken_image)
        return {}

    def _set_image(self) -> dict[str, str]:
        root = Path(request.get_json(force=True)["root"])
        if not (root.is_absolute() and (root / "usr/local/bin/gridburst-node").exists()):
            abort(400, "root must be the full path of a folder that ami/provision.sh has run in")
        self._instances.image = Image.provisioned_in(root)
        return {}

    def _befall(self, instance: str, mishap: str) -> dict[str, str]:
        machine = self._instances.machines.get(instance) or abort(404)
        match mishap:
            case "crash":
                self._end(instance, "Server.InternalError")
            case "cut" | "mend":
                machine.connect(mishap == "mend")
            case "rebalance":
                self._warnings.add((machine.address, REBALANCE))
            case "reclaim":
                self._warnings.add((machine.address, SPOT_NOTICE))
                notice = request.args.get("seconds", SPOT_NOTICE_SECONDS, type=int)
                timer = threading.Timer(
                    notice, self._end, [instance, "Server.SpotInstanceTermination"]
                )
                timer.daemon = True
                timer.start()
            case _:
                abort(404)
        return {}

    def _end(self, instance: str, code: str) -> None:
        with self._instances.lock:
            self._instances.end(instance, code)

    def _metadata_token(self) -> str:
        return f"token-for-{request.remote_addr}"

    def _warning(self, warning: str) -> dict[str, str]:
        if request.headers.get("X-aws-ec2-metadata-token") != self._metadata_token():
            abort(401)
        return {} if (request.remote_addr, warning) in self._warnings else abort(404)


def start_ec2(cluster: str) -> Instances:
    instances, backstop = Instances(), Backstop(cluster)
    Endpoint(instances, backstop).start("0.0.0.0", layout.EC2_PORT)  # the whole private network
    threading.Thread(target=backstop.run, daemon=True).start()
    return instances


def _instance_ids(reply: bytes) -> list[str]:
    return re.findall(r"<instanceId>(.*?)</instanceId>", reply.decode())


def _error(code: str, status: int) -> Response:
    error = f"<Error><Code>{code}</Code><Message>from the sandbox</Message></Error>"
    return _xml(f"<Response><Errors>{error}</Errors></Response>", status)


def _xml(body: str | bytes, status: int = 200) -> Response:
    return Response(body, status, mimetype="text/xml")
