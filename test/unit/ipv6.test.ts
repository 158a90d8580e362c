import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Account } from "../../src/aws/account.ts";
import { Ec2 } from "../../src/aws/ec2.ts";
import { listenAddress } from "../../src/commands/cli/values.ts";
import { serveProbes } from "../../src/controller/telemetry/server.ts";
import { namesOf } from "../../src/core/rollout/selection.ts";
import { slimNode } from "../../src/kube/nodes.ts";

const ID = "i-0123456789abcdef0";
const ADDRESS = "2600:1f14:0:a::1f";

test("an instance with no IPv4 address and a resource-based name is matched to its Node", async () => {
  const instance = { NetworkInterfaces: [{ Ipv6Addresses: [{ Ipv6Address: ADDRESS }] }] };
  const client = { describeInstances: async () => ({ Reservations: [{ Instances: [instance] }] }) };
  const machine = await new Ec2(new Account({}, () => {}), client as never).machine(ID);
  const node = slimNode({
    metadata: { name: `${ID}.us-west-2.compute.internal` },
    spec: { providerID: `aws:///us-west-2a/${ID}` },
    status: { addresses: [{ type: "InternalIP", address: ADDRESS }] },
  });

  expect([machine.addresses, node.addresses, node.instanceId]).toEqual([[ADDRESS], [ADDRESS], ID]);
  expect(new Set(namesOf(ID, node))).toEqual(new Set([ID, node.name]));
});

test.for([
  [":0", ["127.0.0.1", "[::1]"]],
  ["[::1]:0", ["[::1]"]],
] as const)("--listen %s answers probes at %j", async ([typed, hosts]) => {
  const server = await serveProbes(listenAddress(typed), { health: () => [] } as never);
  onTestFinished(() => void server.close());
  const { port } = server.address() as AddressInfo;
  for (const host of hosts) expect((await fetch(`http://${host}:${port}/healthz`)).status).toBe(200);
});
