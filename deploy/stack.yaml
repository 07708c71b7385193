AWSTemplateFormatVersion: "2010-09-09"
Description: Gridburst's private subnets, its VPN to the campus, its backstop and its rights.

Parameters:
  Cluster:
    Description: The cloud.cluster setting. The policy reaches only what is tagged with it.
    Type: String
    Default: gridburst
    AllowedPattern: "[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
  GatewayAddress:
    Description: The fixed public IPv4 address of the campus gateway, or of the NAT before it.
    Type: String
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}'
  CampusCidr:
    Description: The campus range with the qmaster, the NFS servers and the Gridburst service.
    Type: String
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/([89]|[12]\d|3[0-2])'
  CampusMpiCidr:
    Description: >-
      The hosts within CampusCidr that may share a parallel job with nodes. MPI and qrsh pick
      their own ports, so this opens TCP from 1024 up, both ways. Give none to keep it shut.
    Type: String
    AllowedPattern: 'none|(\d{1,3}\.){3}\d{1,3}/([89]|[12]\d|3[0-2])'
  VpcCidr:
    Description: A range that the campus does not use, from /16 to /23. Each subnet is a /24.
    Type: String
    Default: 10.200.0.0/23
    AllowedPattern: '(\d{1,3}\.){3}0/(1[6-9]|2[0-3])'
  CampusAsn:
    Description: The campus gateway's BGP number. AWS's end is 64512.
    Type: Number
    Default: 65000
    MinValue: 1
    MaxValue: 2147483647
  QmasterPort:
    Description: The grid.qmaster_port setting.
    Type: Number
    Default: 6444
  ExecdPort:
    Description: The grid.execd_port setting.
    Type: Number
    Default: 6445
  HeartbeatPort:
    Description: The port in the service.node_listen setting.
    Type: Number
    Default: 8643

Conditions:
  MpiWithCampus: !Not [!Equals [!Ref CampusMpiCidr, none]]

Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: !Ref VpcCidr
      Tags: [{Key: Name, Value: !Ref Cluster}]

  SubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: !Select [0, !Cidr [!Ref VpcCidr, 2, 8]]
      AvailabilityZone: !Select [0, !GetAZs ""]
      MapPublicIpOnLaunch: false
      Tags: [{Key: Name, Value: !Sub "${Cluster}-a"}]
  SubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: !Select [1, !Cidr [!Ref VpcCidr, 2, 8]]
      AvailabilityZone: !Select [1, !GetAZs ""]
      MapPublicIpOnLaunch: false
      Tags: [{Key: Name, Value: !Sub "${Cluster}-b"}]

  # Its only routes out are those that the campus announces.
  Routes:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref Vpc
  SubnetARoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      SubnetId: !Ref SubnetA
      RouteTableId: !Ref Routes
  SubnetBRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      SubnetId: !Ref SubnetB
      RouteTableId: !Ref Routes
  RoutePropagation:
    Type: AWS::EC2::VPNGatewayRoutePropagation
    DependsOn: VpnGatewayAttachment # EC2 refuses it earlier, and no Ref says so
    Properties:
      VpnGatewayId: !Ref VpnGateway
      RouteTableIds: [!Ref Routes]

  VpnGateway:
    Type: AWS::EC2::VPNGateway
    Properties:
      Type: ipsec.1
      AmazonSideAsn: 64512
  VpnGatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties:
      VpcId: !Ref Vpc
      VpnGatewayId: !Ref VpnGateway
  CustomerGateway:
    Type: AWS::EC2::CustomerGateway
    Properties:
      Type: ipsec.1
      IpAddress: !Ref GatewayAddress
      BgpAsn: !Ref CampusAsn
  # Left alone, AWS would also accept IKEv1, SHA-1 and 1024-bit Diffie-Hellman.
  VpnConnection:
    Type: AWS::EC2::VPNConnection
    Properties:
      Type: ipsec.1
      VpnGatewayId: !Ref VpnGateway
      CustomerGatewayId: !Ref CustomerGateway
      StaticRoutesOnly: false
      VpnTunnelOptionsSpecifications:
        - IKEVersions: [{Value: ikev2}]
          Phase1EncryptionAlgorithms: [{Value: AES256-GCM-16}]
          Phase1IntegrityAlgorithms: [{Value: SHA2-384}]
          Phase1DHGroupNumbers: [{Value: 20}]
          Phase2EncryptionAlgorithms: [{Value: AES256-GCM-16}]
          Phase2IntegrityAlgorithms: [{Value: SHA2-384}]
          Phase2DHGroupNumbers: [{Value: 20}]
        - IKEVersions: [{Value: ikev2}]
          Phase1EncryptionAlgorithms: [{Value: AES256-GCM-16}]
          Phase1IntegrityAlgorithms: [{Value: SHA2-384}]
          Phase1DHGroupNumbers: [{Value: 20}]
          Phase2EncryptionAlgorithms: [{Value: AES256-GCM-16}]
          Phase2IntegrityAlgorithms: [{Value: SHA2-384}]
          Phase2DHGroupNumbers: [{Value: 20}]
      Tags: [{Key: Name, Value: !Ref Cluster}]

  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Gridburst nodes
      VpcId: !Ref Vpc
      SecurityGroupIngress:
        - Description: sge_execd
          IpProtocol: tcp
          FromPort: !Ref ExecdPort
          ToPort: !Ref ExecdPort
          CidrIp: !Ref CampusCidr
      # Naming any rule here removes the default one, which lets everything out.
      SecurityGroupEgress:
        - Description: sge_qmaster
          IpProtocol: tcp
          FromPort: !Ref QmasterPort
          ToPort: !Ref QmasterPort
          CidrIp: !Ref CampusCidr
        - Description: Heartbeat
          IpProtocol: tcp
          FromPort: !Ref HeartbeatPort
          ToPort: !Ref HeartbeatPort
          CidrIp: !Ref CampusCidr
        - Description: NFS version 4
          IpProtocol: tcp
          FromPort: 2049
          ToPort: 2049
          CidrIp: !Ref CampusCidr

  # qrsh -inherit calls the other host's sge_execd, which calls back on a port that qrsh chose.
  # MPI's ranks then do likewise.
  MpiFromNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref SecurityGroup
      IpProtocol: tcp
      FromPort: 1024
      ToPort: 65535
      SourceSecurityGroupId: !Ref SecurityGroup
  MpiToNodes:
    Type: AWS::EC2::SecurityGroupEgress
    Properties:
      GroupId: !Ref SecurityGroup
      IpProtocol: tcp
      FromPort: 1024
      ToPort: 65535
      DestinationSecurityGroupId: !Ref SecurityGroup
  MpiFromCampus:
    Type: AWS::EC2::SecurityGroupIngress
    Condition: MpiWithCampus
    Properties:
      GroupId: !Ref SecurityGroup
      IpProtocol: tcp
      FromPort: 1024
      ToPort: 65535
      CidrIp: !Ref CampusMpiCidr
  MpiToCampus:
    Type: AWS::EC2::SecurityGroupEgress
    Condition: MpiWithCampus
    Properties:
      GroupId: !Ref SecurityGroup
      IpProtocol: tcp
      FromPort: 1024
      ToPort: 65535
      CidrIp: !Ref CampusMpiCidr

  # It ends a hung node while the service is dead. `gridburst doctor` finds it by the rule's name.
  BackstopSchedule:
    Type: AWS::Events::Rule
    Properties:
      Name: !Ref Cluster
      ScheduleExpression: rate(1 minute)
      Targets: [{Id: backstop, Arn: !GetAtt Backstop.Arn}]
  BackstopPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Backstop
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt BackstopSchedule.Arn
  BackstopRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
      Policies:
        - PolicyName: backstop
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "ec2:DescribeInstances", Resource: "*"}
              - Effect: Allow
                Action: [ec2:GetConsoleOutput, ec2:TerminateInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {"aws:ResourceTag/gridburst:cluster": !Ref Cluster}
  Backstop:
    Type: AWS::Lambda::Function
    Properties:
      Runtime: python3.13
      Handler: index.handler
      Role: !GetAtt BackstopRole.Arn
      MemorySize: 512
      Timeout: 300
      Environment: {Variables: {CLUSTER: !Ref Cluster}}
      Code: # a copy of service/gridburst/cloud/backstop.py, so that the stack needs no bucket
        ZipFile: |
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

  # A launch must be allowed on each resource that it makes or uses, and each kind of resource
  # has its own condition keys.
  Policy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What the Gridburst service may do.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: LaunchTaggedInstances
            Effect: Allow
            Action: ec2:RunInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals:
                aws:RequestTag/gridburst:cluster: !Ref Cluster
                ec2:MetadataHttpTokens: required
          - Sid: WithEncryptedVolumes
            Effect: Allow
            Action: ec2:RunInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition:
              StringEquals: {"aws:RequestTag/gridburst:cluster": !Ref Cluster}
              Bool: {"ec2:Encrypted": "true"}
          - Sid: WithPrivateAddresses
            Effect: Allow
            Action: ec2:RunInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
            Condition:
              StringEquals: {"aws:RequestTag/gridburst:cluster": !Ref Cluster}
              Bool: {"ec2:AssociatePublicIpAddress": "false"}
          - Sid: OnSpot
            Effect: Allow
            Action: ec2:RunInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
            Condition:
              StringEquals: {"aws:RequestTag/gridburst:cluster": !Ref Cluster}
          - Sid: FromOwnImages
            Effect: Allow
            Action: ec2:RunInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
            Condition:
              StringEquals: {"ec2:Owner": !Ref "AWS::AccountId"}
          - Sid: InThisNetwork
            Effect: Allow
            Action: ec2:RunInstances
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/${SubnetA}
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/${SubnetB}
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${SecurityGroup}
          # Otherwise it could tag anyone's instance as its own, and then terminate it.
          - Sid: TagOnlyAtLaunch
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*
            Condition:
              StringEquals: {"ec2:CreateAction": RunInstances}
          - Sid: TellTheBackstop
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals: {"aws:ResourceTag/gridburst:cluster": !Ref Cluster}
              ForAllValues:StringEquals: {"aws:TagKeys": ["gridburst:paid-until"]}
          - Sid: SeeTheBackstop
            Effect: Allow
            Action: [events:DescribeRule, events:ListTargetsByRule]
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${Cluster}
          - Sid: ManageOwnInstances
            Effect: Allow
            Action: [ec2:GetConsoleOutput, ec2:TerminateInstances]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              StringEquals: {"aws:ResourceTag/gridburst:cluster": !Ref Cluster}
          # IAM cannot narrow these by resource or by tag.
          - Sid: Describe
            Effect: Allow
            Action:
              - ec2:DescribeImages
              - ec2:DescribeInstances
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeSpotPriceHistory
              - ec2:DescribeSubnets
              - ec2:DescribeVpnConnections
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestedRegion": !Ref "AWS::Region"}
          - Sid: ReadQuotas
            Effect: Allow
            Action: servicequotas:GetServiceQuota
            Resource: !Sub arn:${AWS::Partition}:servicequotas:${AWS::Region}:${AWS::AccountId}:ec2/*
          - Sid: LookUpPrices
            Effect: Allow
            Action: pricing:GetProducts
            Resource: "*"

Outputs:
  Cluster:
    Description: For cloud.cluster.
    Value: !Ref Cluster
  Region:
    Description: For cloud.region.
    Value: !Ref AWS::Region
  Subnets:
    Description: For cloud.subnets.
    Value: !Join [",", [!Ref SubnetA, !Ref SubnetB]]
  SecurityGroup:
    Description: For cloud.security_groups.
    Value: !Ref SecurityGroup
  VpnConnection:
    Description: For cloud.vpn_connection, and gridburst vpn configure.
    Value: !Ref VpnConnection
  Policy:
    Description: Attach it to the user or role that the service runs as.
    Value: !Ref Policy
