"""Check the IAM policy against the calls that the code makes, with a model of IAM, not AWS."""

import ast
import inspect
from pathlib import Path

import botocore.session
import pytest
from botocore import xform_name
from cfnlint.data import AdditionalSpecs
from cfnlint.helpers import load_resource

import gridburst
import gridburst_agents
from gridburst.cloud import backstop
from gridburst.cloud.backstop import PAID_UNTIL_TAG
from gridburst.cloud.ec2 import CLUSTER_TAG, EC2
from gridburst.common.pools import Pool
from gridburst.common.settings import Cloud
from tests.deploy.stack import (
    ACCOUNT,
    REGION,
    VALUES,
    allows,
    arn,
    conditions,
    filled,
    listed,
    resources,
    statements,
)

CLOUD = Cloud(cluster=VALUES["Cluster"], image="ami-ours", security_groups=["sg-nodes"])


class ImageCatalogue:
    def describe_images(self, ImageIds):
        volume = {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 8, "Encrypted": False}}
        return {"Images": [{"RootDeviceName": "/dev/xvda", "BlockDeviceMappings": [volume]}]}


def production_sources():
    for package in (gridburst, gridburst_agents):
        root = Path(package.__file__).parent
        files = (each for each in root.rglob("*.py") if not each.is_relative_to(root / "sandbox"))
        yield from (each.read_text() for each in files)


def calls_in(sources):
    """Find the AWS operations that the source names, for each service that it has a client of."""
    services, names = set(), set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        match node:
            case ast.Call(ast.Attribute(attr="client"), [ast.Constant(service), *_]):
                services.add(service)
            case ast.Call(ast.Attribute(attr="get_paginator"), [ast.Constant(name)]):
                names.add(name)
            case ast.Attribute(ast.Name("socket")):  # EventBridge has a create_connection too
                pass
            case ast.Attribute(attr=name):
                names.add(name)
    return {
        f"{model.signing_name}:{operation}"
        for model in map(botocore.session.get_session().get_service_model, services)
        for operation in model.operation_names
        if xform_name(operation) in names
    }


def launch_request(cloud=CLOUD, subnet="subnet-a", spot=False):
    ec2 = EC2(cloud, "installation", ImageCatalogue())
    pool = Pool(name="small", instance_type="c7a.large", slots=2, price_per_hour="0.1", spot=spot)
    return ec2.launch_request("n1", pool, subnet, ec2.root_volume(pool), "#!/bin/sh", 0)


def questions(request):
    """List what EC2 asks IAM about a launch: each action, resource and its condition keys."""
    tags = {
        each["ResourceType"]: {f"aws:RequestTag/{tag['Key']}": tag["Value"] for tag in each["Tags"]}
        for each in request["TagSpecifications"]
    }
    made = [("instance", "ec2:MetadataHttpTokens", request["MetadataOptions"]["HttpTokens"])]
    for volume in request["BlockDeviceMappings"]:
        made.append(("volume", "ec2:Encrypted", volume["Ebs"].get("Encrypted", False)))
    used = [f"key-pair/{request['KeyName']}"] if "KeyName" in request else []
    for each in request["NetworkInterfaces"]:
        public = each["AssociatePublicIpAddress"]
        made.append(("network-interface", "ec2:AssociatePublicIpAddress", public))
        used += [f"subnet/{each['SubnetId']}", *(f"security-group/{id_}" for id_ in each["Groups"])]
    if "InstanceMarketOptions" in request:
        made.append(("spot-instances-request", "ec2:Region", REGION))

    for kind, key, value in made:
        yield "ec2:RunInstances", f"{kind}/*", tags.get(kind, {}) | {key: str(value).lower()}
    for resource in used:
        yield "ec2:RunInstances", resource, {}
    owner = ACCOUNT if request["ImageId"] == CLOUD.image else "a stranger"
    yield "ec2:RunInstances", f"image/{request['ImageId']}", {"ec2:Owner": owner}
    for kind in tags:
        yield "ec2:CreateTags", f"{kind}/*", tags[kind] | {"ec2:CreateAction": "RunInstances"}
    if "IamInstanceProfile" in request:
        yield "iam:PassRole", "role/*", {}


def refused(request):
    return {
        resource.partition("/")[0]
        for action, resource, context in questions(request)
        if not allows(action, arn(resource), context)
    }


def test_the_policy_allows_each_call_that_the_code_makes_and_no_other():
    granted = {action for each in statements() for action in listed(each["Action"])}
    implied = {action for action, _, _ in questions(launch_request())}
    assert granted == calls_in(production_sources()) | implied


def test_calls_are_found_in_any_service_whether_direct_or_paged():
    source = """
boto3.client("service-quotas").get_service_quota()
session.client("ec2", config=CONFIG).get_paginator("describe_volumes")
"""
    assert calls_in([source]) == {"servicequotas:GetServiceQuota", "ec2:DescribeVolumes"}


@pytest.mark.parametrize("subnet", ["subnet-a", "subnet-b"])
@pytest.mark.parametrize("spot", [False, True])
def test_the_launch_that_the_code_builds_is_allowed(subnet, spot):
    assert refused(launch_request(subnet=subnet, spot=spot)) == set()


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda call: call["BlockDeviceMappings"][0]["Ebs"].pop("Encrypted"), "volume"),
        (lambda call: call["MetadataOptions"].update(HttpTokens="optional"), "instance"),
        (lambda call: call["NetworkInterfaces"][0].update(SubnetId="subnet-c"), "subnet"),
        (lambda call: call["NetworkInterfaces"][0]["Groups"].append("sg-open"), "security-group"),
        (
            lambda call: call["NetworkInterfaces"][0].update(AssociatePublicIpAddress=True),
            "network-interface",
        ),
        (lambda call: call.update(ImageId="ami-theirs"), "image"),
        (lambda call: call.update(IamInstanceProfile={"Name": "admin"}), "role"),
    ],
)
def test_a_less_safe_launch_is_refused(spoil, kind):
    request = launch_request()
    spoil(request)
    assert refused(request) == {kind}


def test_nothing_can_be_made_under_another_clusters_name():
    request = launch_request(CLOUD.model_copy(update={"cluster": "chemistry"}), spot=True)
    assert refused(request) == {"instance", "volume", "network-interface", "spot-instances-request"}


@pytest.mark.parametrize("action", ["ec2:TerminateInstances", "ec2:GetConsoleOutput"])
def test_only_this_clusters_instances_can_be_touched(action):
    instance, tag = arn("instance/i-1"), f"aws:ResourceTag/{CLUSTER_TAG}"
    assert allows(action, instance, {tag: CLOUD.cluster})
    assert not allows(action, instance, {tag: "chemistry"})
    assert not allows(action, instance, {})


def test_an_existing_instance_cannot_be_tagged_as_ours():
    tag = {f"aws:RequestTag/{CLUSTER_TAG}": CLOUD.cluster}
    assert not allows("ec2:CreateTags", arn("instance/i-1"), tag)


def test_the_only_tag_that_can_be_changed_is_the_backstops():
    ours = {f"aws:ResourceTag/{CLUSTER_TAG}": CLOUD.cluster}
    for keys, allowed in (([PAID_UNTIL_TAG], True), ([PAID_UNTIL_TAG, CLUSTER_TAG], False)):
        assert (
            allows("ec2:CreateTags", arn("instance/i-1"), ours | {"aws:TagKeys": keys}) is allowed
        )


def test_the_backstops_role_allows_each_call_that_it_makes_and_no_other():
    (role,) = resources("IAM::Role")
    listing, touching = filled(role)["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]
    assert {listing["Action"], *touching["Action"]} == calls_in([inspect.getsource(backstop)])
    assert conditions(touching) == {f"aws:ResourceTag/{CLUSTER_TAG}": CLOUD.cluster}


def test_each_description_is_allowed_in_this_region_only():
    for action in (each for each in calls_in(production_sources()) if "ec2:Describe" in each):
        assert allows(action, "*", {"aws:RequestedRegion": REGION})
        assert not allows(action, "*", {"aws:RequestedRegion": "us-east-1"})


def test_each_launch_condition_is_one_that_aws_defines_for_its_resource():
    """A condition on a key that the resource lacks is never true, and refuses every launch."""
    catalogue = load_resource(AdditionalSpecs, "Policies.json")["ec2"]["Resources"]
    for each in (each for each in statements() if each["Action"] == "ec2:RunInstances"):
        keys = {key.replace(CLUSTER_TAG, "${TagKey}") for key in conditions(each)}
        for resource in listed(each["Resource"]):
            kind = resource.rpartition(":")[2].partition("/")[0]
            assert keys <= set(catalogue[kind]["ConditionKeys"])
