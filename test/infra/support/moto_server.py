"""moto's server, taught to store what the template needs. It adds no checks of its own."""

import json
from functools import partialmethod

from moto.autoscaling.models import autoscaling_backends
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.common_models import CloudFormationModel
from moto.events.models import Rule
from moto.iam.models import ManagedPolicy, Role
from moto.server import main
from moto.sqs.models import sqs_backends


def put_hook(backend, field):
    """Stock moto reports a made-up target and role for every hook."""
    hook = backend.create_lifecycle_hook(
        field("LifecycleHookName"),
        field("AutoScalingGroupName"),
        field("LifecycleTransition"),
        int(field("HeartbeatTimeout")),
        field("DefaultResult"),
    )
    hook.notification_target_arn = field("NotificationTargetARN")
    hook.role_arn = field("RoleARN")


def put_queue_policy(account, region, properties):
    for url in properties["Queues"]:
        policy = json.dumps(properties["PolicyDocument"])
        sqs_backends[account][region].set_queue_attributes(url.split("/")[-1], {"Policy": policy})


def add_resource_type(type_name, create):
    class Resource(CloudFormationModel):
        __module__ = "moto.cloudformation"
        physical_resource_id = type_name
        cloudformation_type = staticmethod(lambda: type_name)
        cloudformation_name_type = staticmethod(lambda: "")

        @classmethod
        def create_from_cloudformation_json(cls, _name, resource, account, region, **_):
            create(account, region, resource["Properties"])
            return cls()

    return Resource


stock_put_hook = AutoScalingResponse.put_lifecycle_hook
stock_create_policy = ManagedPolicy.create_from_cloudformation_json
stock_put_role_policy = Role.put_policy


def put_hook_by_api(self):
    reply = stock_put_hook(self)
    put_hook(self.autoscaling_backend, self._get_param)
    return reply


def create_policy_from_text(name, resource, *args, **kwargs):
    """CloudFormation takes a policy as JSON text too. Stock moto takes only a mapping."""
    properties = resource["Properties"]
    properties["PolicyDocument"] = json.loads(properties["PolicyDocument"])
    return stock_create_policy(name, resource, *args, **kwargs)


def put_role_policy(self, name, document):
    """From a stack, stock moto stores a mapping that it cannot give back as JSON."""
    stock_put_role_policy(self, name, document if isinstance(document, str) else json.dumps(document))


AutoScalingResponse.put_lifecycle_hook = put_hook_by_api
Role.put_policy = put_role_policy
# Our targets take events whole, and transforming them needs a library that conda-forge's moto comes without.
Rule.send_to_targets = partialmethod(Rule.send_to_targets, transform_input=False)
ManagedPolicy.create_from_cloudformation_json = staticmethod(create_policy_from_text)
# moto finds its resource types through weak references, so these need a name.
ADDED_TYPES = [
    add_resource_type("AWS::SQS::QueuePolicy", put_queue_policy),
    add_resource_type(
        "AWS::AutoScaling::LifecycleHook",
        lambda account, region, properties: put_hook(autoscaling_backends[account][region], properties.get),
    ),
]

main()
