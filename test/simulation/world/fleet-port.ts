import { AutoScalingApi } from "../../../src/aws/auto-scaling.ts";
import { Ec2 } from "../../../src/aws/ec2.ts";
import { AwsFleet } from "../../../src/aws/fleet.ts";
import { Limiter } from "../../../src/aws/limiter.ts";
import type { Service } from "../../lab/aws/cloud.ts";
import type { Replica } from "./replica.ts";

/** Stands in for an SDK client: `client.describeWarmPool(input)` becomes that action on the lab's model. */
function clientOf(replica: Replica, service: Service) {
  const method = (name: string) => (input: object) => {
    const action = name[0].toUpperCase() + name.slice(1);
    return replica.call("aws", action, input, () => replica.world.cloud.apply(service, action, input));
  };
  // A client with a `then` would be taken for a promise.
  return new Proxy({}, { get: (_, name: string) => (name === "then" ? undefined : method(name)) });
}

export function ec2Of(replica: Replica) {
  const account = { call: (_action: string, send: () => Promise<unknown>) => send() };
  return new Ec2(account as never, clientOf(replica, "ec2") as never);
}

/** The product's own adapter, without the SDK, which keeps real time. */
export function fleetPort(replica: Replica) {
  const autoScaling = clientOf(replica, "autoscaling");
  const limiter = replica.world.setup.limitsCalls ? new Limiter(replica.clock) : undefined;
  type Send = (client: object) => Promise<unknown>;
  const call = (_action: string, send: Send) => limiter?.run(() => send(autoScaling)) ?? send(autoScaling);
  const callFirst = (action: string, send: Send) =>
    limiter?.runFirst(() => send(autoScaling), action.endsWith("Heartbeat")) ?? send(autoScaling);
  return new AwsFleet({ call, callFirst, pages: AutoScalingApi.prototype.pages } as never, ec2Of(replica));
}
