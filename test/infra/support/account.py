"""Usage: account.py JOB ARGUMENTS_JSON

Sets up or reads the account at AWS_ENDPOINT_URL, and prints JSON. boto3 comes with moto and speaks every service.
"""

import json
import sys
from functools import cache

import boto3

client = cache(boto3.client)


def pick(source, *keys):
    return {key: source[key] for key in keys if key in source}


def create_groups(names):
    scaling = client("autoscaling")
    scaling.create_launch_configuration(LaunchConfigurationName="node", ImageId="ami-12345678", InstanceType="m5.large")
    for name in names:
        zones = [scaling.meta.region_name + "a"]
        scaling.create_auto_scaling_group(
            AutoScalingGroupName=name, LaunchConfigurationName="node", MinSize=0, MaxSize=0, AvailabilityZones=zones
        )


def create_stack(name, template):
    stacks = client("cloudformation")
    # moto splits a list only when it is given as a value, not as a default.
    values = [{"ParameterKey": key, "ParameterValue": str(each["Default"])} for key, each in template["Parameters"].items()]
    stacks.create_stack(
        StackName=name, TemplateBody=json.dumps(template), Parameters=values, Capabilities=["CAPABILITY_NAMED_IAM"]
    )
    [stack] = stacks.describe_stacks(StackName=name)["Stacks"]
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def queue(url):
    found = client("sqs").get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    documents = {key: json.loads(text) for key, text in pick(found, "Policy", "RedrivePolicy").items()}
    return pick(found, "QueueArn", "VisibilityTimeout", "MessageRetentionPeriod") | documents


def rule(found):
    targets = client("events").list_targets_by_rule(Rule=found["Name"])["Targets"]
    pattern = json.loads(found["EventPattern"])
    return pick(found, "Arn", "State") | {"pattern": pattern, "targets": [target["Arn"] for target in targets]}


def role(name):
    iam = client("iam")
    found = iam.get_role(RoleName=name)["Role"]
    inline = iam.list_role_policies(RoleName=name)["PolicyNames"]
    return pick(found, "Arn", "Description", "AssumeRolePolicyDocument", "PermissionsBoundary") | {
        "inline": [iam.get_role_policy(RoleName=name, PolicyName=each)["PolicyDocument"] for each in inline],
        "attached": [each["PolicyArn"] for each in iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]],
    }


def policy(found):
    version = client("iam").get_policy_version(PolicyArn=found["Arn"], VersionId=found["DefaultVersionId"])
    return version["PolicyVersion"]["Document"]


def describe():
    scaling = client("autoscaling")
    groups = [group["AutoScalingGroupName"] for group in scaling.describe_auto_scaling_groups()["AutoScalingGroups"]]
    hooks = [scaling.describe_lifecycle_hooks(AutoScalingGroupName=name)["LifecycleHooks"] for name in groups]
    return {
        "queues": {url.split("/")[-1]: queue(url) for url in client("sqs").list_queues()["QueueUrls"]},
        "rules": {each["Name"]: rule(each) for each in client("events").list_rules()["Rules"]},
        "roles": {each["RoleName"]: role(each["RoleName"]) for each in client("iam").list_roles()["Roles"]},
        "policies": {each["PolicyName"]: policy(each) for each in client("iam").list_policies(Scope="Local")["Policies"]},
        "hooks": {f"{hook['AutoScalingGroupName']} {hook['LifecycleHookName']}": hook for own in hooks for hook in own},
    }


def publish(events, queue_name):
    """For each event, the message bodies that it put in the queue."""
    sqs = client("sqs")
    url = sqs.get_queue_url(QueueName=queue_name)["QueueUrl"]
    delivered = {}
    for name, event in events.items():
        entry = {"Source": event["source"], "DetailType": event["detail-type"], "Detail": json.dumps(event["detail"])}
        assert client("events").put_events(Entries=[entry])["FailedEntryCount"] == 0
        messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=3600).get("Messages", [])
        delivered[name] = [message["Body"] for message in messages]
    return delivered


JOBS = {job.__name__: job for job in (create_groups, create_stack, describe, publish)}
json.dump(JOBS[sys.argv[1]](**json.loads(sys.argv[2])), sys.stdout)
