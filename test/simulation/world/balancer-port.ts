import { Account } from "../../../src/aws/account.ts";
import { AwsBalancers } from "../../../src/aws/balancers.ts";
import { ApiError } from "../../../src/core/model/errors.ts";
import { AwsError, type Service } from "../../lab/aws/cloud.ts";
import type { Replica } from "./replica.ts";

/** Stands in for an SDK client, behind ELB's quotas. Unlike the SDK, it does not retry a throttled call. */
function clientOf(replica: Replica, service: Service) {
  const { cloud, clock } = replica.world;
  const method = (name: string) => (input: object) => {
    const action = name[0].toUpperCase() + name.slice(1);
    return replica.call("aws", action, input, () => {
      if (cloud.faults.throttles({ service, action, atMs: clock.now() }))
        throw new AwsError(cloud.switches.throttleCode, "Rate exceeded");
      return cloud.apply(service, action, input);
    });
  };
  const client = new Proxy({}, { get: (_, name: string) => (name === "then" ? undefined : method(name)) });
  return async () => client as never;
}

const account = new Account({}, () => {});

/** The network's faults are in the product's form already. */
function call(action: string, send: () => Promise<unknown>) {
  return send().catch((error: unknown) => {
    if (error instanceof ApiError) throw error;
    throw account.failed(action, Object.assign(error, { $metadata: { httpStatusCode: (error as AwsError).status } }));
  });
}

/** The product's own adapter, with its pacing and batching on the replica's clock. */
export function balancerPort(replica: Replica) {
  const clients = { v2: clientOf(replica, "elbv2"), classic: clientOf(replica, "elb") };
  return new AwsBalancers({ call } as never, clients, replica.clock);
}
