import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { decodeMessage } from "../../src/aws/envelopes.ts";
import { ENROLMENT_TAG } from "../../src/core/checks/enrolment.ts";
import { ENROLL_TAG, MODULE_HOOK_NAME } from "../../src/core/enrolment/wanted-hook.ts";
import { AUTO_REFRESH_RECORD_TAG, AUTO_REFRESH_TAG } from "../../src/core/rollout/auto-refresh.ts";
import { ROLLOUT_TAG } from "../../src/core/rollout/state.ts";
import { PROJECT_ROOT } from "../lab/controller.ts";
import { scratchFolder } from "../lab/support/child.ts";
import {
  BALANCERS,
  BOUNDARY,
  deployBoth,
  IMAGE_PARAMETER,
  ISSUER,
  NAME,
  NODE_ROLES,
  OIDC_PROVIDER,
} from "./support/deployments.ts";
import { UNWANTED_EVENTS, WANTED_EVENTS } from "./support/events.ts";
import { grantedActions, TEMPLATE_PATH } from "./support/granted.ts";
import { allows, canonical } from "./support/iam.ts";
import { ACCOUNT, REGION } from "./support/moto.ts";
import { asFlags, cfnLint, expandTemplate, MODULE_PATH, outputOf } from "./support/tools.ts";

const QUEUE = `arn:aws:sqs:${REGION}:${ACCOUNT}:${NAME}`;
const HOOK_ROLE = `arn:aws:iam::${ACCOUNT}:role/${NAME}-hook`;
const CLUSTER_TAG = "kubernetes.io/cluster/prod";
const OURS = { [CLUSTER_TAG]: "owned" };

const TERMINATE_HOOK = { template: "lastcall-drain", module: MODULE_HOOK_NAME };

const cleanups: (() => unknown)[] = [];
let both: Awaited<ReturnType<typeof deployBoth>>;
beforeAll(async () => {
  both = await deployBoth((cleanup) => cleanups.push(cleanup));
});
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

/** Plans against an empty state, apart from the apply that is under way. */
const plan = (inputs: object, ...flags: string[]) =>
  both.tofu("plan", "-state=empty.tfstate", "-lock=false", ...asFlags(inputs), ...flags);

function onGroup(action: string, tags: object, { name = "prod-web", writes = [] } = {}) {
  const tagKeys = Object.entries(tags).map(([key, value]) => [`autoscaling:ResourceTag/${key}`, value]);
  return {
    action: `autoscaling:${action}`,
    resource: `arn:aws:autoscaling:${REGION}:${ACCOUNT}:autoScalingGroup:0c1f:autoScalingGroupName/${name}`,
    context: { ...Object.fromEntries(tagKeys), "aws:TagKeys": writes },
  };
}

test("the module is formatted and valid, and the template passes cfn-lint", async () => {
  await outputOf(both.tofu("fmt", "-check", "-diff", MODULE_PATH));
  expect(JSON.parse(await outputOf(both.tofu("validate", "-json"))).diagnostics).toEqual([]);
  const regions = ["us-east-1", "us-gov-west-1", "cn-north-1"];
  expect(await cfnLint("--include-checks", "I", "--regions", ...regions, "--", TEMPLATE_PATH)).toMatchObject({
    code: 0,
    stdout: "",
  });
});

test("the module names each input that is wrong", async () => {
  const wrong = {
    cluster_name: `arn:aws:eks:${REGION}:${ACCOUNT}:cluster/prod`,
    groups: { web: { name: onGroup("", {}).resource } },
    drain_hook_timeout_seconds: 29,
    group_tag: "team=*",
    oidc_provider_arn: `https://${ISSUER}`,
    namespace: "*",
    service_account: "system:serviceaccount:lastcall:lastcall",
    load_balancer_arns: [],
    node_role_arns: [`arn:aws:iam::${ACCOUNT}:instance-profile/node`],
    image_parameter_arns: ["/prod/ami"],
    enrollable_group_pattern: "",
    name: "x".repeat(51),
    permissions_boundary_arn: "boundary",
  };
  const { code, stderr } = await plan(wrong);
  expect(code).toBe(1);
  expect(Object.keys(wrong).filter((input) => !new RegExp(`Give (each of )?${input} `).test(stderr))).toEqual([]);
});

// moto has no Pod Identity, and its queues say that they are encrypted whatever was asked. So these read the request.
test("both ask for encryption, Pod Identity and ABANDON where a group retains, under names that AWS accepts", async () => {
  const cluster = `${"long".repeat(12)}.example.test`;
  const inputs = { cluster_name: cluster, create_pod_identity_association: true, groups: { db: { retains: true } } };
  await outputOf(plan(inputs, "-out=plan"));
  const { resources } = JSON.parse(await outputOf(both.tofu("show", "-json", "plan"))).planned_values.root_module;
  const planned = (type: string) => resources.filter((each) => each.type === type).map(({ values }) => values);
  expect(planned("aws_sqs_queue")).toMatchObject(Array(2).fill({ sqs_managed_sse_enabled: true }));
  expect(planned("aws_autoscaling_lifecycle_hook")).toMatchObject([
    { name: "lastcall-enroll", default_result: "ABANDON" },
  ]);
  expect(planned("aws_eks_pod_identity_association")).toMatchObject([
    { cluster_name: cluster, namespace: "lastcall", service_account: "lastcall" },
  ]);
  for (const { values } of resources) expect(values.name ?? "unnamed").toMatch(/^[\w-]{1,64}$/);

  const { Resources } = await expandTemplate({ ClusterName: "prod", GroupNames: "db" });
  expect(Resources.DrainHookdb.Properties.DefaultResult).toEqual({ "Fn::If": ["Retains", "ABANDON", "CONTINUE"] });
  expect(Resources.DrainHookdb).toMatchObject({
    DeletionPolicy: "RetainExceptOnCreate",
    UpdateReplacePolicy: "Retain",
  });
  for (const queue of [Resources.Queue, Resources.DeadLetterQueue])
    expect(queue.Properties.SqsManagedSseEnabled).toBe(true);
  expect(Resources.PodIdentityAssociation.Properties).toEqual({
    ClusterName: { Ref: "ClusterName" },
    Namespace: { Ref: "Namespace" },
    ServiceAccount: { Ref: "ServiceAccount" },
    RoleArn: { "Fn::GetAtt": ["ControllerRole", "Arn"] },
  });
});

test("the template needs only a cluster's name, and then trusts and allows no more than that", async () => {
  const { moto, made: before } = both.template;
  await moto.ask("create_stack", { name: "bare", template: await expandTemplate({ ClusterName: "prod" }) });
  const { hooks, roles, policies } = await moto.ask("describe");
  expect(hooks).toEqual(before.hooks);
  expect(roles["bare-controller"].AssumeRolePolicyDocument.Statement).toMatchObject([{ Sid: "PodIdentity" }]);
  const mayComplete = (tags: object) => allows(policies["bare-controller"], onGroup("CompleteLifecycleAction", tags));
  expect([OURS, { drain: "yes" }, {}].map(mayComplete)).toEqual([true, false, false]);
  const operatorActions = policies["bare-operator"].Statement.flatMap(({ Action }) => Action);
  expect(new Set(operatorActions)).toEqual(new Set(grantedActions("operator")));
  expect(operatorActions).not.toContain("ec2:RunInstances");
});

test("the controller may put a hook only where the tag asks for it, unless the module lists groups", async () => {
  const { policies } = (await both.module).made;
  const groups = [{ ...OURS, [ENROLL_TAG]: "True" }, OURS, { [ENROLL_TAG]: "true" }];
  const mayPut = (name: string) => groups.map((tags) => allows(policies[name], onGroup("PutLifecycleHook", tags)));
  expect(mayPut(`${NAME}-controller`)).toEqual([true, false, false]);
  expect(mayPut(`${NAME}-groups`)).toEqual([true, true, false]);

  await outputOf(plan({ cluster_name: "prod" }, "-out=bare"));
  const { resources } = JSON.parse(await outputOf(both.tofu("show", "-json", "bare"))).planned_values.root_module;
  const planned = resources.filter(({ type }) => type === "aws_iam_policy").map(({ name }) => name);
  expect(planned).toEqual(["controller", "operator"]);
});

test("the recipe for CloudFormation passes cfn-lint", async () => {
  const [, snippet] = /^```yaml\n(.*?)^```/ms.exec(readFileSync(`${PROJECT_ROOT}docs/terraform.md`, "utf8"));
  const { Web } = parse(snippet);
  Object.assign(Web.Properties, { MinSize: "0", MaxSize: "3", LaunchConfigurationName: "node" });
  Web.Properties.AvailabilityZones = { "Fn::GetAZs": "" };
  const folder = scratchFolder();
  cleanups.push(folder.remove);
  writeFileSync(`${folder.path}/web.json`, JSON.stringify({ Resources: { Web } }));

  expect(await cfnLint("--", `${folder.path}/web.json`)).toMatchObject({ code: 0, stdout: "" });
});

describe.each(["template", "module"] as const)("the %s", (kind) => {
  const made = async () => (await both[kind]).made;
  const policyOf = async (identity: string) => (await made()).policies[`${NAME}-${identity}`];

  test("makes a queue with a dead-letter queue, to which only its own rules may send", async () => {
    const { queues, rules } = await made();
    expect(queues[NAME].RedrivePolicy).toEqual({ deadLetterTargetArn: `${QUEUE}-dead-letter`, maxReceiveCount: 20 });
    const send = { action: "sqs:SendMessage", resource: QUEUE, principal: { Service: "events.amazonaws.com" } };
    const maySend = (rule: string) => allows(queues[NAME].Policy, { ...send, context: { "aws:SourceArn": rule } });
    expect(Object.values(rules).map(({ Arn }) => maySend(Arn))).toEqual(Array(6).fill(true));
    expect(maySend(`arn:aws:events:${REGION}:${ACCOUNT}:rule/other`)).toBe(false);
  });

  test("makes hooks that are harmless with no controller, and a role with which they can send", async () => {
    const { hooks, roles } = await made();
    const common = { DefaultResult: "CONTINUE", NotificationTargetARN: QUEUE, RoleARN: HOOK_ROLE };
    const drain = { ...common, HeartbeatTimeout: 1800, LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING" };
    const ready = { ...common, HeartbeatTimeout: 300, LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING" };
    expect(Object.keys(hooks)).toHaveLength(4);
    for (const group of ["prod-web", "prod-batch.2"])
      expect(hooks).toMatchObject({ [`${group} ${TERMINATE_HOOK[kind]}`]: drain, [`${group} lastcall-ready`]: ready });
    const { inline, PermissionsBoundary } = roles[`${NAME}-hook`];
    expect(inline[0].Statement).toEqual([
      { Effect: "Allow", Action: ["sqs:GetQueueUrl", "sqs:SendMessage"], Resource: QUEUE },
    ]);
    expect(PermissionsBoundary.PermissionsBoundaryArn).toBe(BOUNDARY);
  });

  test("forwards once each event that the controller acts on, and no other", async () => {
    const events = { ...WANTED_EVENTS, ...UNWANTED_EVENTS };
    const delivered = await (await both[kind]).moto.ask("publish", { events, queue_name: NAME });
    for (const name of Object.keys(events)) {
      const kinds = delivered[name].map((body) => decodeMessage(body, Date.now()).kind);
      expect(kinds, name).toEqual(name in WANTED_EVENTS ? ["notices"] : []);
    }
  });

  test("gives the controller's role to one service account, by IRSA or Pod Identity", async () => {
    const { AssumeRolePolicyDocument: trust, attached } = (await made()).roles[`${NAME}-controller`];
    const byIrsa = (namespace: string) => ({
      action: "sts:AssumeRoleWithWebIdentity",
      principal: { Federated: OIDC_PROVIDER },
      context: {
        [`${ISSUER}:aud`]: "sts.amazonaws.com",
        [`${ISSUER}:sub`]: `system:serviceaccount:${namespace}:lastcall`,
      },
    });
    const byPodIdentity = (namespace: string, cluster: string) => ({
      action: "sts:AssumeRole",
      principal: { Service: "pods.eks.amazonaws.com" },
      context: {
        "aws:RequestTag/eks-cluster-arn": `arn:aws:eks:${REGION}:${ACCOUNT}:cluster/${cluster}`,
        "aws:RequestTag/kubernetes-namespace": namespace,
        "aws:RequestTag/kubernetes-service-account": "lastcall",
      },
    });
    for (const request of [byIrsa("lastcall"), byPodIdentity("lastcall", "prod")])
      expect(allows(trust, request)).toBe(true);
    for (const request of [byIrsa("default"), byPodIdentity("default", "prod"), byPodIdentity("lastcall", "staging")])
      expect(allows(trust, request)).toBe(false);
    const policies = kind === "module" ? ["controller", "groups"] : ["controller"];
    expect(attached.toSorted()).toEqual(policies.map((name) => `arn:aws:iam::${ACCOUNT}:policy/${NAME}-${name}`));
  });

  test.each(["controller", "operator"] as const)("lets the %s change only what is this cluster's", async (identity) => {
    const policy = await policyOf(identity);
    const actions = grantedActions(identity);
    const withNodeRoles = grantedActions(identity, "with node roles");
    expect(new Set(policy.Statement.flatMap(({ Action }) => Action))).toEqual(new Set(withNodeRoles));
    for (const action of actions.filter((each) => !each.includes(":Describe"))) {
      const [service, name] = action.split(":");
      const tagged = (tags: object) =>
        onGroup(name, { ...tags, [AUTO_REFRESH_TAG]: "true", [ENROLL_TAG]: "true" }, { name: "pool" });
      const on = (resource: string) => ({
        action,
        resource,
        context: { "iam:PassedToService": "autoscaling.amazonaws.com" },
      });
      const [own, foreign] = {
        autoscaling: [
          [OURS, { [CLUSTER_TAG]: "" }, { drain: "yes" }].map(tagged),
          [{}, { "kubernetes.io/cluster/prod2": "owned" }, { drain: "no" }].map(tagged),
        ],
        sqs: [[on(QUEUE)], [on(`${QUEUE}2`)]],
        ssm: [
          [on(IMAGE_PARAMETER), on(`arn:aws:ssm:${REGION}::parameter/aws/service/eks/optimized-ami/1.34`)],
          [on(IMAGE_PARAMETER.replace("ami", "password"))],
        ],
        iam: [[on(HOOK_ROLE)], [on(HOOK_ROLE.replace("hook", "controller"))]],
        elasticloadbalancing: [[on(BALANCERS[1])], [on(`${BALANCERS[1]}2`)]],
      }[service];
      for (const request of own) expect(allows(policy, request), JSON.stringify(request)).toBe(true);
      for (const request of foreign) expect(allows(policy, request), JSON.stringify(request)).toBe(false);
    }
  });

  test("lets the operator launch only from a template, and only with the nodes' roles", async () => {
    const policy = await policyOf("operator");
    const ec2 = `arn:aws:ec2:${REGION}:${ACCOUNT}`;
    const may = (action: string, context = {}, resource = `${ec2}:instance/*`) =>
      allows(policy, { action, resource, context });
    expect(may("ec2:RunInstances", { "ec2:LaunchTemplate": `${ec2}:launch-template/lt-1` })).toBe(true);
    expect(may("ec2:CreateTags", { "ec2:CreateAction": "RunInstances" })).toBe(true);
    expect([may("ec2:RunInstances"), may("ec2:CreateTags")]).toEqual([false, false]);
    const mayPass = (role: string) => may("iam:PassRole", { "iam:PassedToService": "ec2.amazonaws.com" }, role);
    expect([...NODE_ROLES, HOOK_ROLE].map(mayPass)).toEqual([true, true, false]);
  });

  test("lets the operator add a version only to a launch template with the cluster's tag", async () => {
    const policy = await policyOf("operator");
    const mayAdd = (tag: string) =>
      allows(policy, {
        action: "ec2:CreateLaunchTemplateVersion",
        resource: `arn:aws:ec2:${REGION}:${ACCOUNT}:launch-template/lt-1`,
        context: { [`aws:ResourceTag/${tag}`]: "owned" },
      });
    expect([CLUSTER_TAG, `${CLUSTER_TAG}2`, "Name"].map(mayAdd)).toEqual([true, false, false]);
  });

  test("lets the controller write one tag and start a refresh, only on a group that asks for that", async () => {
    const policy = await policyOf("controller");
    const asking = { ...OURS, [AUTO_REFRESH_TAG]: "true" };
    const mayWrite = (...writes: string[]) => allows(policy, onGroup("CreateOrUpdateTags", asking, { writes }));
    expect(mayWrite(AUTO_REFRESH_RECORD_TAG)).toBe(true);
    for (const key of [ROLLOUT_TAG, CLUSTER_TAG, AUTO_REFRESH_TAG, ENROLL_TAG])
      expect(mayWrite(AUTO_REFRESH_RECORD_TAG, key)).toBe(false);
    expect(allows(policy, onGroup("StartInstanceRefresh", OURS))).toBe(false);
  });

  test.each(["CreateOrUpdateTags", "DeleteTags"])(
    "lets the operator %s for enroll and rollouts alone",
    async (action) => {
      const policy = await policyOf("operator");
      const may = (key: string, tags: object, name?: string) =>
        allows(policy, onGroup(action, tags, { name, writes: [key] }));
      for (const key of [ENROLL_TAG, ENROLMENT_TAG, CLUSTER_TAG, "drain"]) {
        expect(may(key, {})).toBe(true);
        expect(may(key, {}, "staging-web")).toBe(false);
      }
      expect([may(ROLLOUT_TAG, OURS), may(ROLLOUT_TAG, {}), may("team", OURS)]).toEqual([true, false, false]);
    },
  );
});

test("the module and the template make the same things, and give the same outputs", async () => {
  const [{ made, outputs }, template] = [await both.module, both.template];
  const { groups_policy_arn: groupsPolicy, ...sharedOutputs } = outputs;
  const module = { made: structuredClone(made), outputs: sharedOutputs };
  const role = module.made.roles[`${NAME}-controller`];
  role.attached = role.attached.filter((arn) => arn !== groupsPolicy);
  delete module.made.policies[`${NAME}-groups`];
  // Terraform cannot retain a hook. So its own has another name, and a policy lets the controller copy it.
  const asTheModule = JSON.stringify(template.made)
    .replaceAll(` ${TERMINATE_HOOK.template}"`, ` ${TERMINATE_HOOK.module}"`)
    .replaceAll(`"LifecycleHookName":"${TERMINATE_HOOK.template}"`, `"LifecycleHookName":"${TERMINATE_HOOK.module}"`);
  expect(canonical(JSON.parse(asTheModule))).toEqual(canonical(module.made));

  // moto gives a stack's queues the host that AWS would, and others its own.
  const comparable = (outputs: object) =>
    Object.fromEntries(
      Object.entries(outputs).map(([name, value]) => [
        name.replaceAll("_", "").toLowerCase(),
        URL.parse(value).pathname,
      ]),
    );
  expect(comparable(template.outputs)).toEqual(comparable(module.outputs));
  expect(module.outputs).toMatchObject({
    queue_url: expect.stringMatching(`/${ACCOUNT}/${NAME}$`),
    hook_role_arn: HOOK_ROLE,
  });
});
