import type { World } from "../world/world.ts";

/** A target group that the instances are healthy in already. */
export function targetGroup({ cloud }: World, ids: string[], deregistrationDelaySeconds: number) {
  const model = cloud.createTargetGroup({ name: "ingress", healthyAfterMs: 0, deregistrationDelaySeconds });
  const register = (Id: string) =>
    cloud.apply("elbv2", "RegisterTargets", { TargetGroupArn: model.arn, Targets: [{ Id }] });
  const stateOf = (id: string) => model.targets.get(id)?.get(model.port)?.state;
  /** The state of each instance's target as its hook ended: undefined once its last connection has. */
  const statesAtRelease: (string | undefined)[] = [];
  for (const id of ids) register(id);
  cloud.on("hookClosed", ({ instanceId }) => statesAtRelease.push(stateOf(instanceId)));
  return { model, register, stateOf, statesAtRelease };
}
