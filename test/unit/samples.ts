export const ID = "i-07c3e9d1b5a8f2460";
export const SENT = "2026-03-04T08:15:30Z";
export const SENT_MS = Date.parse(SENT);

export const HOOK_FIELDS = {
  AutoScalingGroupName: "batch-large",
  LifecycleHookName: "lastcall-drain",
  EC2InstanceId: ID,
  LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
  LifecycleActionToken: "5f0c1d52-77aa-4b0e-9d13-6e2f8a4c9b01",
};
export const LAUNCHING = { LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING" };

export const direct = (fields: object) => ({
  Service: "AWS Auto Scaling",
  AccountId: "111122223333",
  Time: SENT,
  ...fields,
});
export const viaSns = (message: object) => ({ Type: "Notification", Message: JSON.stringify(message) });
export const event = (source: string, type: string, detail: object) => ({
  ...{ version: "0", account: "111122223333", region: "eu-west-2", resources: [] },
  ...{ source, "detail-type": type, time: SENT, detail },
});
export const ec2Event = (type: string, detail: object = {}) => event("aws.ec2", type, { "instance-id": ID, ...detail });
export const healthEvent = (detail: object = {}) =>
  event("aws.health", "AWS Health Event", {
    service: "EC2",
    eventTypeCode: "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
    eventTypeCategory: "scheduledChange",
    startTime: "Wed, 18 Mar 2026 06:00:00 GMT",
    affectedEntities: [{ entityValue: ID }],
    ...detail,
  });
