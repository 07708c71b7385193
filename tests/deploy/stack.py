"""Fill in the CloudFormation template, and evaluate the parts of IAM that its policy uses."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

from cfnlint.decode import cfn_yaml

PATH = Path(__file__).parents[2] / "deploy/stack.yaml"
TEMPLATE = cfn_yaml.load(str(PATH))
ACCOUNT, REGION = "111122223333", "eu-west-1"
VALUES = {
    **{name: each.get("Default") for name, each in TEMPLATE["Parameters"].items()},
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::AccountId": ACCOUNT,
    "Cluster": "physics",
    "CampusCidr": "10.1.0.0/16",
    "CampusMpiCidr": "10.1.2.0/24",
    "SubnetA": "subnet-a",
    "SubnetB": "subnet-b",
    "SecurityGroup": "sg-nodes",
}


def resources(kind):
    return [each for each in TEMPLATE["Resources"].values() if each["Type"] == f"AWS::{kind}"]


def filled(value):
    match value:
        case {"Ref": name}:
            return VALUES.get(name, name)
        case {"Fn::Sub": text}:
            return re.sub(r"\$\{(.+?)\}", lambda found: VALUES[found[1]], text)
        case dict():
            return {key: filled(each) for key, each in value.items()}
        case list():
            return [filled(each) for each in value]
    return value


def described_with(cloud, cluster="gridburst"):
    """Return what `aws cloudformation describe-stacks` would say of these `[cloud]` settings."""
    outputs = {
        "Cluster": cluster,
        "Region": cloud["region"],
        "Subnets": ",".join(cloud["subnets"]),
        "SecurityGroup": cloud["security_groups"][0],
        "VpnConnection": cloud["vpn_connection"],
    }
    listed = [{"OutputKey": key, "OutputValue": value} for key, value in outputs.items()]
    return json.dumps({"Stacks": [{"Outputs": listed}]})


def statements():
    (policy,) = resources("IAM::ManagedPolicy")
    return filled(policy)["Properties"]["PolicyDocument"]["Statement"]


def allows(action, resource, context):
    return any(
        action in listed(each["Action"])
        and any(fnmatchcase(resource, pattern) for pattern in listed(each["Resource"]))
        and all(_meets(context.get(key), value) for key, value in conditions(each).items())
        for each in statements()
    )


def conditions(statement):
    operators = statement.get("Condition", {})
    assert statement["Effect"] == "Allow"
    assert operators.keys() <= {"StringEquals", "Bool", "ForAllValues:StringEquals"}
    return {key: value for each in operators.values() for key, value in each.items()}


def _meets(given, wanted):
    return set(given or ()) <= set(wanted) if isinstance(wanted, list) else given == wanted


def arn(resource):
    return f"arn:aws:ec2:{REGION}:{'' if resource.startswith('image/') else ACCOUNT}:{resource}"


def listed(value):
    return value if isinstance(value, list) else [value]
