import inspect
import subprocess
import sys
from pathlib import Path

from gridburst.cloud import backstop
from gridburst.common.settings import Grid, Service
from tests.deploy.stack import PATH, TEMPLATE, VALUES, filled, resources

CAMPUS, MPI_HOSTS, NODES = VALUES["CampusCidr"], VALUES["CampusMpiCidr"], VALUES["SecurityGroup"]


def openings(direction, condition=None):
    (group,) = resources("EC2::SecurityGroup")
    rules = [] if condition else list(group["Properties"][f"SecurityGroup{direction}"])
    separate = resources(f"EC2::SecurityGroup{direction}")
    rules += [each["Properties"] for each in separate if each.get("Condition") == condition]
    peers = ("CidrIp", "SourceSecurityGroupId", "DestinationSecurityGroupId")
    return {
        (*(rule[key] for key in peers if key in rule), rule["FromPort"], rule["ToPort"])
        for rule in filled(rules)
    }


def test_cfn_lint_finds_nothing():
    command = [Path(sys.executable).with_name("cfn-lint"), PATH]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_vpn_is_the_only_way_out():
    for kind in ("InternetGateway", "EgressOnlyInternetGateway", "NatGateway", "Route"):
        assert not resources(f"EC2::{kind}")
    (propagation,) = resources("EC2::VPNGatewayRoutePropagation")
    attachment = TEMPLATE["Resources"][propagation["DependsOn"]]
    assert attachment["Properties"]["VpnGatewayId"] == propagation["Properties"]["VpnGatewayId"]
    associations = [each["Properties"] for each in resources("EC2::SubnetRouteTableAssociation")]
    assert len(associations) == len(resources("EC2::Subnet")) == 2
    for each in associations:
        assert each["RouteTableId"] in propagation["Properties"]["RouteTableIds"]


def test_nodes_are_open_just_to_grid_engine_nfs_mpi_and_the_heartbeat():
    qmaster, execd = Grid().qmaster_port, Grid().execd_port
    heartbeat = int(Service().node_listen.rpartition(":")[2])
    mpi = (NODES, 1024, 65535)
    assert openings("Ingress") == {(CAMPUS, execd, execd), mpi}
    assert openings("Egress") == {(CAMPUS, n, n) for n in (qmaster, heartbeat, 2049)} | {mpi}
    for direction in ("Ingress", "Egress"):
        assert openings(direction, "MpiWithCampus") == {(MPI_HOSTS, 1024, 65535)}


def test_the_backstop_is_the_code_that_the_sandbox_runs():
    (function,), (rule,) = resources("Lambda::Function"), resources("Events::Rule")
    assert function["Properties"]["Code"]["ZipFile"] == inspect.getsource(backstop)
    assert filled(function)["Properties"]["Environment"]["Variables"] == {"CLUSTER": "physics"}
    assert filled(rule)["Properties"]["Name"] == "physics"
