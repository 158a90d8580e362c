import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decodeMessage } from "../../src/aws/envelopes.ts";
import { direct, ec2Event, event, HOOK_FIELDS, healthEvent, ID, SENT_MS, viaSns } from "./samples.ts";

const LARGEST_BODY = 1024 * 1024;
const SEEDED = { seed: 11, numRuns: 2000 };

const MESSAGES = [
  direct(HOOK_FIELDS),
  event("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", HOOK_FIELDS),
  event("aws.autoscaling", "EC2 Auto Scaling Instance Refresh Failed", { AutoScalingGroupName: "batch-large" }),
  ec2Event("EC2 Spot Instance Interruption Warning"),
  ec2Event("EC2 Instance State-change Notification", { state: "stopped" }),
  healthEvent(),
];

/** For each field of each message, a way to put any JSON text in its place. */
const HOLES = MESSAGES.flatMap((message) => {
  const detail = "detail" in message ? message.detail : {};
  const holed = [
    ...Object.keys(message).map((key) => ({ ...message, [key]: "HOLE" })),
    ...Object.keys(detail).map((key) => ({ ...message, detail: { ...detail, [key]: "HOLE" } })),
  ];
  return holed.map((each) => (json: string) => JSON.stringify(each).replace('"HOLE"', () => json));
});

/** Whatever comes out is safe to act on, and short enough to log. */
function expectSound(body: string) {
  const decoded = decodeMessage(body, SENT_MS);
  if (decoded.kind === "unreadable") expect(decoded.reason).toMatch(/^[ -~]{1,200}$/);
  for (const notice of decoded.kind === "notices" ? decoded.notices : []) {
    if ("instanceId" in notice) expect(notice.instanceId).toMatch(/^i-[0-9a-z]{1,32}$/);
    if ("groupName" in notice) expect(notice.groupName).toMatch(/^\P{Cc}{1,255}$/u);
    if ("interruption" in notice) expect(new Date(notice.interruption.atMs).getTime()).not.toBeNaN();
  }
  return decoded;
}

test("no text makes the decoder throw", async () => {
  await fc.assert(
    fc.property(fc.oneof(fc.string({ unit: "binary" }), fc.json()), (body) => void expectSound(body)),
    SEEDED,
  );
});

test("no value in any field of a real message gets an unsound notice through, with or without SNS", async () => {
  const property = fc.property(fc.constantFrom(...HOLES), fc.json(), (fill, json) => {
    expect(expectSound(JSON.stringify(viaSns(JSON.parse(fill(json)))))).toEqual(expectSound(fill(json)));
  });
  await fc.assert(property, SEEDED);
});

test("a message that is cut short is unreadable", async () => {
  const property = fc.property(fc.constantFrom(...MESSAGES), fc.nat(), (message, cut) => {
    const body = JSON.stringify(message);
    expect(expectSound(body.slice(0, cut % body.length)).kind).toBe("unreadable");
  });
  await fc.assert(property, SEEDED);
});

const times = (unit: string, share = 1) => unit.repeat(Math.floor(((LARGEST_BODY - 1000) * share) / unit.length));

test.for([
  ["nested lists", times("[", 0.5) + times("]", 0.5)],
  ["nested objects", `${times('{"a":', 5 / 6)}0${"}".repeat(times('{"a":', 5 / 6).length / 5)}`],
  ["a long instance id", `"i-${times("0")}!"`],
  ["a long time", `"${times("2026-")}"`],
  ["a long number", times("9")],
  ["a list of junk", `[${times("0,")}0]`],
  ["a list of instances", JSON.stringify(Array(10_000).fill({ entityValue: ID }))],
  ["many keys", JSON.stringify(Object.fromEntries(Array.from({ length: 50_000 }, (_, n) => [`k${n}`, 0])))],
])("a body as large as SQS allows is answered, with %s in any field", { timeout: 120_000 }, ([, json]) => {
  for (const body of [json, ...HOLES.map((fill) => fill(json))]) {
    expect(body.length).toBeLessThanOrEqual(LARGEST_BODY);
    expectSound(body);
  }
});
