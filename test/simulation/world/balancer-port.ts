import type { Balancers } from "../../../src/core/ports.ts";
import { SECOND } from "./clock.ts";
import type { Replica } from "./replica.ts";

const STATES = { healthy: "healthy", initial: "starting", unhealthy: "unhealthy", draining: "draining" };

/** Target groups only: Classic balancers differ in their API, not in what the controller sees. */
export function balancerPort(replica: Replica): Balancers {
  const call = (action: string, input: object) =>
    replica.call("aws", action, input, () => replica.world.cloud.apply("elbv2", action, input));
  const change = (action: string) => async (TargetGroupArn: string, Id: string, Port: number | undefined) => {
    await call(action, { TargetGroupArn, Targets: [{ Id, Port }] }).catch((error: Error) => {
      if (!error.name.startsWith("InvalidTarget")) throw error;
    });
  };
  const targets = async (TargetGroupArn: string) => {
    const { TargetHealthDescriptions } = await call("DescribeTargetHealth", { TargetGroupArn });
    return TargetHealthDescriptions.flatMap(({ Target, TargetHealth: { State } }) =>
      State in STATES ? [{ instanceId: Target.Id, port: Target.Port, state: STATES[State] }] : [],
    );
  };
  return {
    targets,
    deregister: change("DeregisterTargets"),
    register: change("RegisterTargets"),
    async scan() {
      const { TargetGroups } = await call("DescribeTargetGroups", {});
      return Promise.all(
        TargetGroups.map(async ({ TargetGroupArn: id, TargetGroupName: name }) => ({
          id,
          name,
          targets: await targets(id),
        })),
      );
    },
    async drainDelayMs(TargetGroupArn) {
      const { Attributes } = await call("DescribeTargetGroupAttributes", { TargetGroupArn });
      return Attributes.find(({ Key }) => Key === "deregistration_delay.timeout_seconds").Value * SECOND;
    },
  };
}
