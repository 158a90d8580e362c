/** Values that are well-formed, and that no sane system would send. None may stop the controller or another node's drain. */
import * as fc from "fast-check";
import { expect, test } from "vitest";
import type { Report } from "../../src/core/model/reports.ts";
import { DRAIN, READY } from "./fixture.ts";
import { OUR_TAGS } from "./scenario.ts";
import { MINUTE, SECOND } from "./world/clock.ts";
import { World } from "./world/world.ts";

const LAST_DATE_MS = 8.64e15;
const LONGEST_GRACE_MS = 2 ** 63 * SECOND;

const timeMs = fc.constantFrom(0, 1, -1e12, Date.UTC(9999, 11, 31, 23, 59, 59), Date.UTC(20270, 0, 9), LAST_DATE_MS);
const timeText = fc
  .tuple(timeMs, fc.boolean())
  .map(([atMs, isIso]) => new Date(atMs)[isIso ? "toISOString" : "toUTCString"]());
const amount = fc.constantFrom(0, 1, 2 ** 31, 2 ** 63, 1e30);
const text = fc.constantFrom(
  "",
  "__proto__",
  "constructor",
  "9".repeat(400),
  `${"9".repeat(30)}h`,
  "\u0000\u202e",
  "-1s",
);
const some = <Model extends Record<string, fc.Arbitrary<unknown>>>(model: Model) =>
  fc.record(model, { requiredKeys: [] });
const keyed = (keys: string[]) => fc.dictionary(fc.constantFrom(...keys), text);

const messages = fc.array(
  fc.tuple(fc.nat(3), timeText).map(([kind, time]) => (id: string) => {
    const ec2 = (type: string) => ({ source: "aws.ec2", "detail-type": type, time, detail: { "instance-id": id } });
    const health = { service: "EC2", eventTypeCategory: "scheduledChange", startTime: time };
    const hook = { AutoScalingGroupName: "blue", LifecycleHookName: DRAIN.name, EC2InstanceId: id };
    return [
      ec2("EC2 Spot Instance Interruption Warning"),
      ec2("EC2 Instance Rebalance Recommendation"),
      {
        source: "aws.health",
        "detail-type": "AWS Health Event",
        detail: { ...health, affectedEntities: [{ entityValue: id }] },
      },
      { ...hook, LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING", Time: time },
    ][kind];
  }),
  { maxLength: 3 },
);

const storedTime = timeMs.map((atMs) => new Date(atMs).toISOString());
const record = some({
  hookOpenedAt: storedTime,
  fencedAt: storedTime,
  drainStartedAt: storedTime,
  connectionsEndAt: storedTime,
  interruption: fc.record({ kind: fc.constantFrom("spot", "maintenance", "rebalance"), at: storedTime }),
  softTaint: fc.record({ since: storedTime }),
  daemonEviction: fc.record({ since: storedTime, until: storedTime }),
  apps: fc.dictionary(
    fc.constantFrom("d-web", "__proto__"),
    fc.record({ at: storedTime, available: amount, broken: amount }),
  ),
});

const node = some({
  createdAtMs: timeMs,
  readyChangedAtMs: timeMs,
  kubeletVersion: text,
  allocatable: fc.record({ cpuMillis: amount, memoryBytes: amount, pods: amount }),
});

const pod = some({
  graceMs: fc.constantFrom(0, LAST_DATE_MS, LONGEST_GRACE_MS),
  createdAtMs: timeMs,
  readyChangedAtMs: timeMs,
  startedAtMs: timeMs,
  stopping: fc.record({ sinceMs: timeMs, dueAtMs: timeMs }),
  unschedulable: fc.record({ sinceMs: timeMs, message: text }),
  requests: fc.record({ cpuMillis: amount, memoryBytes: amount, pods: amount }),
  annotations: keyed(["karpenter.sh/do-not-disrupt", "lastcall/surge", "lastcall/surged", "lastcall/drain"]),
});

const inputs = fc.record({ messages, record, node, pods: fc.tuple(pod, pod, pod), isScaledIn: fc.boolean() });

test("no message, Node or pod stops the controller, or another node's drain", async () => {
  const property = fc.property(inputs, async (input) => {
    const world = new World({
      groups: [{ name: "blue", tags: OUR_TAGS, desired: 4, hooks: [DRAIN, READY] }],
      apps: [
        { name: "web", replicas: 2, on: [0, 2] },
        { name: "solo", replicas: 1, on: [0] },
        { name: "ingress", kind: "DaemonSet", service: "cluster-ip" },
      ],
      policy: { onRebalance: "replace", roomTimeoutMs: MINUTE, maxDraining: { count: 4 } },
    });
    const reports: Report[] = [];
    world.on("report", (report) => reports.push(report));
    await world.start();
    const { api, cloud, clock, queue } = world;
    const [odd, sound] = world.instances().map(({ id }) => id);
    const { uid, name } = api.nodeOf(odd);

    const departure = { v: 1, instanceId: odd, cause: "hook", marks: { cordon: true, balancerLabel: true } };
    const annotations = { "lastcall/departure": JSON.stringify({ ...departure, ...input.record }) };
    api.nodes.update(uid, { ...input.node, annotations });
    for (const [index, each] of api.podsOn(name).entries()) api.pods.update(each.uid, input.pods[index]);
    for (const about of input.messages) queue.send(JSON.stringify(about(odd)));
    if (input.isScaledIn) cloud.scaleIn(odd);
    expect(await clock.advance(20 * SECOND)).toBe("done");
    cloud.scaleIn(sound);
    expect(await clock.advance(3 * MINUTE)).toBe("done");

    expect(reports.filter(({ event }) => event === "InternalError" || event === "CallFailed")).toEqual([]);
    expect(cloud.instance(sound).ec2State).toBe("terminated");
  });

  await fc.assert(property, { seed: 1, numRuns: 60 });
});
