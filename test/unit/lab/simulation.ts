import { VirtualClock } from "../../lab/aws/clock.ts";
import { Cloud, type GroupOptions, type Switches } from "../../lab/aws/cloud.ts";

export const QUEUE = "arn:aws:sqs:us-east-1:123456789012:lifecycle";
export const DRAIN = { name: "drain", timeoutSeconds: 30, targetArn: QUEUE };
export const READY = { name: "ready", transition: "launch" } as const;

/** One group, `workers`, on a virtual clock. */
export function simulate(options: Partial<GroupOptions> = {}, switches: Partial<Switches> = {}) {
  const clock = new VirtualClock();
  const cloud = new Cloud({ clock, switches });
  const messages: Record<string, unknown>[] = [];
  const closed: string[] = [];
  cloud.on("message", ({ route, body }) => messages.push({ route, ...JSON.parse(body) }));
  cloud.on("hookClosed", ({ hookName, how, result }) => closed.push(`${hookName} ${how} ${result}`));
  for (const name of options.targetGroups ?? []) cloud.createTargetGroup({ name, healthyAfterMs: 10_000 });
  const group = cloud.createGroup({ name: "workers", desired: 2, ...options });
  const instances = cloud.instancesOf("workers");
  const pass = (seconds = 0) => clock.advance(seconds * 1000);
  const api = (action: string, input: object = {}) => {
    const output = cloud.apply("autoscaling", action, { AutoScalingGroupName: "workers", ...input });
    pass();
    return output;
  };
  const complete = (InstanceId: string, LifecycleHookName = "drain", LifecycleActionResult = "CONTINUE") =>
    api("CompleteLifecycleAction", { InstanceId, LifecycleHookName, LifecycleActionResult });
  const inState = (state: string) => cloud.instancesOf("workers").filter((instance) => instance.state === state);
  const scaleIn = (id: string) => {
    cloud.scaleIn(id);
    pass();
  };
  return {
    clock,
    cloud,
    group,
    instances,
    first: instances[0],
    messages,
    closed,
    pass,
    api,
    complete,
    inState,
    scaleIn,
  };
}
