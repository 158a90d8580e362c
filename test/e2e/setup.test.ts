import { ACCOUNT } from "../lab/aws/cloud.ts";
import { CONTROLLER_USER } from "../lab/kube/audit.ts";
import { CLUSTER_TAG } from "../lab/lab.ts";
import { Queue } from "../lab/queue.ts";
import { Child } from "../lab/support/child.ts";
import { documentOf, examine, writesToAws } from "./support/checkup.ts";
import { expect, test } from "./support/fixture.ts";
import { CONTINUED, endingsOf } from "./support/hooks.ts";

const ROLE = `arn:aws:iam::${ACCOUNT}:role/hooks`;
const BARE = { tags: {}, hooks: [] };
const ONLY_A_KUBECONFIG = { LASTCALL_CLUSTER_NAME: undefined, LASTCALL_QUEUE_URL: undefined };

test("enroll changes nothing until told to, is safe to repeat, and --remove undoes it", async ({ lab }) => {
  await lab.group("blue", { ...BARE, desired: 0, tags: { team: "shop" } });
  const { tags, hooks } = lab.cloud.group("blue");
  const enroll = ["enroll", "Blue", "--launch-hook", "--retain", "--role-arn", ROLE];
  const retention = () =>
    lab.cloud.apply("autoscaling", "DescribeAutoScalingGroups").AutoScalingGroups[0].InstanceLifecyclePolicy
      .RetentionTriggers.TerminateHookAbandon;

  const [planned, unconfirmed] = await Promise.all([
    documentOf(lab, [...enroll, "--dry-run"]),
    lab.lastcall(enroll).exited,
  ]);
  expect(planned).toMatchObject({ exitCode: 0, result: "planned", findings: [] });
  expect(unconfirmed).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
  expect(writesToAws(lab)).toEqual([]);

  const withNoCluster = { KUBECONFIG: undefined };
  expect(await documentOf(lab, [...enroll, "--yes"], withNoCluster)).toEqual({ ...planned, result: "done" });
  expect([...hooks.values()]).toMatchObject([
    { name: "lastcall-drain", timeoutSeconds: 1800, defaultResult: "ABANDON", targetArn: lab.queue.arn, roleArn: ROLE },
    { name: "lastcall-ready", timeoutSeconds: 300, defaultResult: "CONTINUE", targetArn: lab.queue.arn },
  ]);
  expect([tags.get(CLUSTER_TAG)?.value, retention()]).toEqual(["owned", "retain"]);
  for (const again of [enroll, ["enroll", "blue"]])
    expect(await documentOf(lab, again)).toMatchObject({ exitCode: 0, changes: [] });

  await documentOf(lab, ["enroll", "blue", "--no-retain", "--yes"]);
  expect(retention()).toBe("terminate");
  await documentOf(lab, ["enroll", "blue", "--yes"]);
  expect(retention()).toBe("retain");

  await documentOf(lab, ["enroll", "blue", "--remove", "--yes"]);
  expect([[...tags.keys()], hooks.size, retention()]).toEqual([["team"], 0, "terminate"]);
});

test("doctor's fixes, run as printed, lead to a clean bill and a group that drains", async ({ lab }) => {
  await lab.group("green", { desired: 1, hooks: [lab.drainHook({ timeoutSeconds: 30 })] });
  const [a] = await lab.group("blue", { ...BARE, desired: 2 });
  await lab.apps.deployment("web", { on: [a.node] });
  await lab.apps.pod("slow", { on: "green-1", graceSeconds: 3600 });
  await lab.kubectl("taint", "node", a.node, "aws-node-termination-handler/spot-itn:NoSchedule");
  await lab.startController();

  const { exitCode, found } = await examine(lab, [], ONLY_A_KUBECONFIG);
  expect(exitCode).toBe(3);
  expect(Object.keys(found)).toEqual([
    "no-dead-letter-queue",
    "no-retention",
    "long-grace",
    "terminates-first",
    "forced-deletion",
    "not-enrolled",
    "rival-taint",
  ]);
  expect((await examine(lab, ["--allow", "long-grace"])).found["long-grace"].waived).toBeUndefined();

  const wordsOf = (code: string) => found[code].fix.split(" ").slice(1);
  const { arn: deadLetterTargetArn } = await Queue.create(lab.servers.motoUrl);
  await Promise.all([
    lab.queue.configure({ RedrivePolicy: JSON.stringify({ deadLetterTargetArn, maxReceiveCount: 5 }) }),
    lab.aws(...wordsOf("long-grace")),
    documentOf(lab, [...wordsOf("not-enrolled"), "--yes"], ONLY_A_KUBECONFIG),
    lab.kubectl(...wordsOf("rival-taint")),
  ]);
  // By now the advice covers both ASGs.
  const fixes = Object.values((await examine(lab)).found).map(({ fix }) => fix);
  const outcomes = await Promise.all(fixes.map((fix) => new Child("sh", ["-c", fix], lab.operatorEnv()).exited));
  expect(outcomes).toMatchObject(Array(3).fill({ code: 0 }));
  expect(await lab.lastcall(["doctor"]).exited).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("All is well."),
  });

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  expect(endingsOf(lab, a)).toMatchObject([{ hookName: "lastcall-drain", ...CONTINUED }]);
  expect(lab.observer.cutOff).toEqual([]);
});

test("doctor reports every broken part in one run, and changes nothing", async ({ lab }) => {
  const [a] = await lab.group("blue", { desired: 1, protect: true });
  const deadLetters = await Queue.create(lab.servers.motoUrl);
  await deadLetters.send("junk");
  await lab.queue.configure({
    RedrivePolicy: JSON.stringify({ deadLetterTargetArn: deadLetters.arn, maxReceiveCount: 5 }),
  });
  await lab.apps.deployment("aws-node-termination-handler", { on: [a.node] });
  await lab.cluster.grant([
    { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch", "create", "update"] },
  ]);
  lab.cloud.faults.fail("GetCallerIdentity", { code: "ExpiredToken" });

  const { exitCode, found } = await examine(lab, ["--controller-user", "system:serviceaccount:default:lastcall"]);

  expect(exitCode).toBe(3);
  expect(found).toEqual({
    "check-failed": expect.objectContaining({ fix: "check the AWS credentials" }),
    "dead-letters": expect.objectContaining({ text: "the dead-letter queue holds 1 message" }),
    protected: expect.objectContaining({ fix: expect.stringContaining(a.id) }),
    rbac: expect.objectContaining({
      text: expect.stringMatching(/may not patch nodes, patch nodes\/status, delete pods, patch pods$/),
    }),
    "no-retention": expect.objectContaining({ severity: "warning", text: expect.stringContaining("blue") }),
    "terminates-first": expect.objectContaining({ severity: "warning" }),
    "forced-deletion": expect.objectContaining({ severity: "warning" }),
    "no-controller": expect.objectContaining({ severity: "blocker" }),
    "rival-drainer": expect.objectContaining({ severity: "blocker" }),
  });
  expect(writesToAws(lab)).toEqual([]);
});

test("doctor's fix turns retention on beside a hook of another name, and adds no hook", async ({ lab }) => {
  await lab.group("my blue", { desired: 0, hooks: [lab.drainHook({ name: "old" })] });
  const flags = ["--hook-name", "old"];
  const { fix } = (await examine(lab, flags)).found["no-retention"];

  expect(await new Child("sh", ["-c", fix], lab.operatorEnv()).exited).toMatchObject({ code: 0 });

  expect((await examine(lab, flags)).found["no-retention"]).toBeUndefined();
  expect([...lab.cloud.group("my blue").hooks.keys()]).toEqual(["old"]);
});

test("a role that may not evict is named by doctor and by /readyz", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node, a.node, a.node, a.node] });
  await lab.cluster.grant([
    { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch", "patch", "delete"] },
    { apiGroups: [""], resources: ["events"], verbs: ["create"] },
  ]);
  const controller = await lab.startController();

  const { found } = await examine(lab, ["--controller-user", CONTROLLER_USER]);
  expect(found.rbac.text).toMatch(/may not create pods\/eviction$/);

  lab.cloud.scaleIn(a.id);
  await expect
    .poll(() => controller.get("/readyz"))
    .toEqual({ status: 503, body: "access to create pods/eviction is denied\n" });
  expect(lab.isWaiting(a)).toBe(true);
});

test("doctor fails while the leader's pod is not Ready", async ({ lab }) => {
  const [a] = await lab.group("blue", { desired: 1 });
  await lab.apps.pod("lastcall-0", { on: a.node, fault: "crash-loop" });
  await (await lab.startController({ flags: ["--pod-name", "lastcall-0"] })).untilLogged("Leading");

  const { found } = await examine(lab);

  expect(found["controller-unready"]).toMatchObject({ severity: "blocker", fix: "kubectl -n default logs lastcall-0" });
});

test("a command refuses one cluster's name with another's kubeconfig, and changes nothing", async ({ lab }) => {
  const tags = { "kubernetes.io/cluster/prod": "owned" };
  for (const name of ["blue", "green"]) await lab.group(name, { desired: 1, tags, nodes: { joinMs: "never" } });
  await (await lab.startController()).untilLogged("Leading");

  const cutover = ["cutover", "--from", "blue", "--to", "green", "--yes"];
  const outcome = await lab.lastcall(cutover, { LASTCALL_CLUSTER_NAME: "prod" }).exited;

  expect(outcome).toMatchObject({ code: 2, stderr: expect.stringContaining("serves c1, not prod") });
  expect(writesToAws(lab)).toEqual([]);
});
