import { expect, test } from "vitest";
import { installationFormat, installedPolicy, storedPolicy } from "../../../src/core/model/installation.ts";
import { DEFAULT_POLICY } from "../../../src/core/model/policy.ts";
import { autoRefreshOf } from "../../../src/core/rollout/auto-refresh.ts";
import { type RolloutState, requestFormat, stateFormat } from "../../../src/core/rollout/state.ts";
import { launch, member, survey, template } from "./views.ts";

test.for([
  [
    stateFormat,
    '{"v":1,"kind":"rotate","id":"0a1b2c3d","at":1768471200,"stage":"replace","max":{"was":3,"set":5,"from":4},"extra":1,"size":4,"doing":{"extra":0,"to":3,"end":"i-1"}}',
  ],
  [stateFormat, '{"v":1,"kind":"cutover","id":"0a1b2c3d","at":1768471200,"stage":"soak","soakAt":1768471300}'],
  [
    stateFormat,
    '{"v":1,"kind":"cutover","id":"0a1b2c3d","at":1768471200,"stage":"receive","desired":{"was":0,"set":2}}',
  ],
  [stateFormat, '{"v":1,"kind":"cutover","id":"0a1b2c3d","at":1768471200,"stage":"receive","soak":600}'],
  [requestFormat, '{"v":1,"rollout":"0a1b2c3d","wants":"drain"}'],
  [requestFormat, '{"v":1,"rollout":"0a1b2c3d","wants":"drain","replacedAfter":true}'],
  [
    installationFormat,
    '{"v":1,"clusterName":"prod","groupTag":{"key":"team","value":"a"},"hookNames":["lastcall-drain"],"queueArn":"arn:aws:sqs:us-east-1:111122223333:q","surge":"annotated","ownerless":"evict"}',
  ],
  [
    installationFormat,
    '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"off","ownerless":"hold","timeouts":{"roomSeconds":600,"joinSeconds":300,"holdSeconds":0}}',
  ],
  [
    installationFormat,
    '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"auto","ownerless":"hold","pace":{"trialSeconds":60,"settleSeconds":2,"releaseDelaySeconds":0,"maxDraining":{"percent":10}}}',
  ],
] as const)("version 1 stays readable (%#)", ([format, text]) => {
  expect(format.read(text)).toEqual(JSON.parse(text));
});

test.for([
  [
    '{"v":1,"kind":"refresh","id":"refresh","at":1768471200,"stage":"canary","suspended":"InstanceRefresh"}',
    ["InstanceRefresh"],
  ],
  [
    '{"v":1,"kind":"cutover","id":"0a1b2c3d","at":1768471200,"stage":"drain","suspended":"ReplaceUnhealthy","healthCheck":"off"}',
    ["ReplaceUnhealthy", "HealthCheck"],
  ],
  ['{"v":1,"kind":"cutover","id":"0a1b2c3d","at":1768471200,"stage":"drain","healthCheck":"off"}', ["HealthCheck"]],
  [
    '{"v":1,"kind":"cutover","id":"0a1b2c3d","at":1768471200,"stage":"drain","suspended":["HealthCheck","ReplaceUnhealthy"]}',
    ["HealthCheck", "ReplaceUnhealthy"],
  ],
] as const)("the suspended processes of %s are read, and written as one list", ([text, suspended]) => {
  const { healthCheck: _, ...rest } = JSON.parse(text);
  expect(JSON.parse(stateFormat.write(stateFormat.read(text)))).toEqual({ ...rest, suspended });
});

test("version 1 of the auto-refresh record still stops a second try", () => {
  const target = launch({ template: template("2") });
  const decide = (tags: Record<string, string>) =>
    autoRefreshOf(survey([], { tags }).group, { id: "r2", status: "Failed" } as never, [member()], target, 0);
  expect(decide({})?.record).toBe('{"v":1,"target":"c524afb0","after":"r2"}');
  expect(decide({ "lastcall/auto-refresh-tried": '{"v":1,"target":"c524afb0","after":"r1"}' })).toBeUndefined();
});

test("a version that failed under a release that read no AMIs is not tried again, but a new AMI is", () => {
  const overrides = [{ instanceType: "m6i.large", template: undefined, imageId: undefined }];
  const decide = (imageId: string | undefined, running: string, tried = "") => {
    const target = launch({ template: template("2"), overrides: overrides.map((each) => ({ ...each, imageId })) });
    const { group } = survey([], { tags: { "lastcall/auto-refresh-tried": tried.replace("r2", "r1") } });
    const members = [member({ template: template(running), imageId: "ami-1" })];
    return autoRefreshOf(group, { id: "r2", status: "Failed" } as never, members, target, 0)?.record;
  };
  const earlier = decide(undefined, "1");
  expect(decide("ami-1", "1", earlier)).toBeUndefined();
  expect(decide("ami-2", "2", earlier)).toBeDefined();
});

const MANY = 99_999;
const CHANGE = { was: MANY, set: MANY, from: MANY };
const COMMON = { v: 1, id: "0a1b2c3d", at: 9_999_999_999, max: CHANGE } as const;
const DOING = { extra: MANY, to: MANY, end: "i-0123456789abcdef0" };

test.for<RolloutState>([
  { ...COMMON, kind: "rotate", stage: "replace", extra: MANY, size: MANY, doing: DOING },
  {
    ...COMMON,
    kind: "cutover",
    stage: "receive",
    desired: CHANGE,
    suspended: ["HealthCheck", "ReplaceUnhealthy"],
    soakAt: COMMON.at,
  },
  {
    ...{ ...COMMON, kind: "cutover", stage: "retire", halted: true, soakAt: COMMON.at },
    ...{ suspended: ["HealthCheck", "ReplaceUnhealthy", "AZRebalance"], owed: "0a1b2c3d-4e5f", had: [MANY, MANY] },
  },
])("the largest tag of a $kind fits in 256 characters", (state) => {
  expect(stateFormat.write(state).length).toBeLessThanOrEqual(256);
});

test.for([
  '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"all","ownerless":"evict"}',
  '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"all","ownerless":"evict","controls":true}',
  '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"annotated","surgeAuto":true,"ownerless":"evict","controls":true}',
  '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"auto","ownerless":"evict"}',
])("%s is read as --surge auto, and written so", (text) => {
  expect(installationFormat.write(installationFormat.read(text))).toBe(
    '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"auto","ownerless":"evict"}',
  );
});

test.for([undefined, 0, 90_000])("a command plans under the controller's policy, with a --hold-timeout of %s", (ms) => {
  const policy = {
    ...DEFAULT_POLICY,
    surge: "off",
    ownerless: "hold",
    roomTimeoutMs: 1500,
    holdTimeoutMs: ms,
  } as const;
  const text = installationFormat.write({
    v: 1,
    clusterName: "",
    hookNames: [],
    queueArn: "",
    ...storedPolicy(policy),
  });
  expect(installedPolicy(installationFormat.read(text))).toEqual(policy);
});

test("an installation without timeouts stands for the defaults", () => {
  const text = '{"v":1,"clusterName":"prod","hookNames":[],"queueArn":"arn","surge":"annotated","ownerless":"evict"}';
  expect(installedPolicy(installationFormat.read(text))).toEqual({ ...DEFAULT_POLICY, surge: "annotated" });
});
