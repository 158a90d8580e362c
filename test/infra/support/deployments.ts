import { scratchFolder } from "../../lab/support/child.ts";
import { ACCOUNT, REGION, startMoto } from "./moto.ts";
import { asFlags, expandTemplate, openTofu, outputOf } from "./tools.ts";

export const NAME = "lastcall-prod";
export const ISSUER = "oidc.example.test/id/4D2A";
export const OIDC_PROVIDER = `arn:aws:iam::${ACCOUNT}:oidc-provider/${ISSUER}`;
export const BOUNDARY = `arn:aws:iam::${ACCOUNT}:policy/boundary`;
export const BALANCERS = ["targetgroup/prod-*", "loadbalancer/edge"].map(
  (name) => `arn:aws:elasticloadbalancing:${REGION}:${ACCOUNT}:${name}`,
);
export const NODE_ROLES = ["prod-node", "prod-gpu"].map((name) => `arn:aws:iam::${ACCOUNT}:role/${name}`);
export const IMAGE_PARAMETER = `arn:aws:ssm:${REGION}:${ACCOUNT}:parameter/prod/ami`;

const INPUTS = {
  cluster_name: "prod",
  groups: { "prod-web": { launch_hook: true }, batch: { name: "prod-batch.2", launch_hook: true } },
  group_tag: "drain=yes",
  oidc_provider_arn: OIDC_PROVIDER,
  load_balancer_arns: BALANCERS,
  node_role_arns: NODE_ROLES,
  image_parameter_arns: [IMAGE_PARAMETER],
  enrollable_group_pattern: "prod-*",
  permissions_boundary_arn: BOUNDARY,
};

const PARAMETERS = {
  ClusterName: "prod",
  GroupNames: "prod-web,prod-batch.2",
  LaunchHook: "true",
  GroupTag: "drain=yes",
  OidcProviderArn: OIDC_PROVIDER,
  LoadBalancerArns: BALANCERS.join(),
  NodeRoleArns: NODE_ROLES.join(),
  ImageParameterArns: IMAGE_PARAMETER,
  EnrollableGroupPattern: "prod-*",
  PermissionsBoundaryArn: BOUNDARY,
};

/** Applies the module and the template with the same settings, each to an account of its own. */
export async function deployBoth(onCleanup: (cleanup: () => unknown) => void) {
  const folder = scratchFolder();
  onCleanup(folder.remove);

  async function openAccount() {
    const moto = await startMoto(folder.path);
    onCleanup(moto.stop);
    await moto.ask("create_groups", { names: ["prod-web", "prod-batch.2", "other"] });
    return moto;
  }

  async function applyModule() {
    const moto = await openAccount();
    const tofu = await openTofu(folder.path, moto.env);
    const applied = outputOf(tofu("apply", "-auto-approve", "-json", ...asFlags(INPUTS))).then(async (log) => {
      const { outputs } = JSON.parse(log.trim().split("\n").at(-1));
      const values = Object.entries(outputs).map(([name, { value }]) => [name, value]);
      return { moto, outputs: Object.fromEntries(values), made: await moto.ask("describe") };
    });
    // The provider sleeps for 25 s after making each queue. The tests that need no result run meanwhile.
    applied.catch(() => {});
    return { tofu, applied };
  }

  async function createStack() {
    const [moto, template] = await Promise.all([openAccount(), expandTemplate(PARAMETERS)]);
    const outputs = await moto.ask("create_stack", { name: NAME, template });
    return { moto, outputs, made: await moto.ask("describe") };
  }

  const { tofu, applied } = await applyModule();
  return { tofu, module: applied, template: await createStack() };
}
