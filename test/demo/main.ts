import { parseArgs } from "node:util";
import { build, type LogLine, MAIN, PROJECT_ROOT } from "../lab/controller.ts";
import { Lab } from "../lab/lab.ts";
import { startServers } from "../lab/servers.ts";
import { until } from "../lab/support/until.ts";
import { Narrator, totals } from "./narrator.ts";

const DEFAULT_SETTLE_MS = 2000;
/** The defaults, a minute and ten minutes, would make for a long demo. */
const SHORT_WAITS = { trialPeriod: "3s", flags: ["--room-timeout", "10s"] };
const JOB_OVERRUN_MS = 6000;
const CAST = `
  web   3 replicas, with a PDB          db    2 replicas, each with a volume
  api   8 replicas, with no PDB         job   asks not to be disrupted
  solo  1 replica, which needs 3 CPUs   Every node is behind one load balancer.`;

function parseOptions() {
  try {
    return parseArgs({ options: { keep: { type: "boolean" } } }).values;
  } catch (error) {
    console.error(`${error.message}. Usage: npm run demo [-- --keep]`);
    process.exit(2);
  }
}

async function populate(lab: Lab) {
  const nodes = { joinMs: 3000 };
  // Unlike a group's first machines, these take their time to join, which the forecast goes by.
  await lab.group("blue", { desired: 0, nodes });
  lab.cloud.setDesired("blue", 3);
  await until(() => lab.machinesOf("blue").filter(lab.node).length === 3);
  const blue = lab.machinesOf("blue");
  const on = blue.map(({ node }) => node);
  const pace = { startMs: 1200, stopMs: 500 };
  await Promise.all([0, 1].map((index) => lab.disks.create(`data-db-${index}`, { detachMs: 3500 })));
  await Promise.all([
    lab.apps.deployment("web", { on, budget: { maxUnavailable: 1 }, ...pace }),
    lab.apps.deployment("api", { on: [...on, ...on, on[0], on[2]], ...pace }),
    lab.apps.deployment("solo", { on: [on[1]], cpu: "3", ...pace }),
    lab.apps.statefulSet("db", { on: [on[0], on[2]], withDisks: true, ...pace }),
    lab.apps.job("job", { on: on[1], annotations: { "karpenter.sh/do-not-disrupt": "true" } }),
  ]);
  await lab.group("green", { desired: 0, nodes });
  await lab.apps.daemonSet("logs");
  await lab.balancer("ingress", { healthyAfterMs: 3000, deregistrationDelaySeconds: 2 });
  lab.router.eventBridgeRoute = (body) => (body.includes("Instance Refresh") ? [body] : []);

  // However slow this machine is, the Job still has work to do when its node's turn comes.
  const [job] = lab.cluster.podsOf("job");
  lab.cloud.on("hookOpened", ({ instanceId }) => {
    if (instanceId === blue[1].id) setTimeout(() => lab.cluster.kubelet.finish(job), JOB_OVERRUN_MS);
  });
}

/** Runs what a user would type, and waits until blue's present machines are gone and every app is whole again. */
async function retireBlue(lab: Lab, narrator: Narrator, command: string[], meanwhile?: () => Promise<void>) {
  const leaving = lab.machinesOf("blue");
  await aws(lab, narrator, command);
  await meanwhile?.();
  for (const machine of leaving) await lab.untilGone(machine);
  await until(() => !lab.cloud.group("blue").refresh);
  await until(() => lab.observer.apps.values().every((app) => lab.cluster.readyCount(app.name) === app.replicas));
  narrator.showCluster();
}

function aws(lab: Lab, narrator: Narrator, command: string[]) {
  narrator.showCommand(["aws autoscaling", ...command]);
  return lab.aws("autoscaling", ...command.flatMap((part) => part.split(" ")));
}

async function play(lab: Lab, narrator: Narrator) {
  narrator.heading("1. Ask what a refresh would do, and then start one with the aws CLI");
  await show(lab, narrator, "refresh blue --dry-run", "--replace-all --canary-wait 0s --instance-warmup 6s");
  console.log("  That duration allows for real AWS and real pods. These stand-ins are quicker.\n");
  await retireBlue(lab, narrator, [
    "start-instance-refresh",
    "--auto-scaling-group-name blue",
    "--preferences",
    "MinHealthyPercentage=100,MaxHealthyPercentage=110,InstanceWarmup=6",
  ]);
  narrator.heading("See what it did");
  await untilOnRecord(lab, ({ rollouts: [summary] }) => summary?.endedAt);
  await show(lab, narrator, "history");

  narrator.heading("2. Scale blue to zero, while green's only node is too small for solo");
  await scaleToZeroWithNoRoom(lab, narrator);

  narrator.heading("3. Refresh green onto an AMI on which the apps crash");
  await refreshOntoBadImage(lab, narrator);

  narrator.heading("4. Go back");
  await rollBack(lab, narrator);

  narrator.heading("5. The morning after");
  await untilOnRecord(
    lab,
    ({ events, rollouts }) =>
      events.some(({ event }) => event === "BrakeLifted") && rollouts.every(({ endedAt }) => endedAt),
  );
  await show(lab, narrator, "history --group green");
}

const COLOR_DEPTH = process.stdout.isTTY ? process.stdout.getColorDepth() : 1;
/** In a pipe, lastcall wraps nothing. */
const AS_A_TERMINAL = `--import data:text/javascript,Object.assign(process.stdout,{isTTY:true,columns:78,getColorDepth:()=>${COLOR_DEPTH}})`;

async function show(lab: Lab, narrator: Narrator, ...parts: string[]) {
  narrator.showCommand(["lastcall", ...parts]);
  const { stdout, stderr } = await lab.lastcall(parts.join(" ").split(" "), { NODE_OPTIONS: AS_A_TERMINAL }).exited;
  if (stdout === "") throw new Error(`lastcall ${parts[0]} failed:\n${stderr}`);
  console.log(`\n${stdout.replace(/^(?=.)/gm, "  ")}`);
}

function untilOnRecord(lab: Lab, isThere: (history: LogLine) => boolean) {
  return until(async () => isThere(JSON.parse((await lab.lastcall(["history", "--output", "json"]).exited).stdout)));
}

async function scaleToZeroWithNoRoom(lab: Lab, narrator: Narrator) {
  const resize = (group: string, size: number) => [
    "set-desired-capacity",
    `--auto-scaling-group-name ${group} --desired-capacity ${size}`,
  ];
  lab.machines.configure("green", { cpu: "2" });
  await aws(lab, narrator, resize("green", 1));
  await until(() => lab.machinesOf("green").some(lab.node));
  await retireBlue(lab, narrator, resize("blue", 0), async () => {
    await until(() => narrator.hasToldOfHold && lab.machinesOf("blue").filter(lab.node).length === 1);
    narrator.showCluster();
    narrator.heading("Add larger nodes to green. Nobody tells lastcall");
    lab.machines.configure("green", { cpu: "4" });
    await aws(lab, narrator, resize("green", 3));
  });
}

async function refreshOntoBadImage(lab: Lab, narrator: Narrator) {
  lab.crashAppsOn("green", 2);
  const LaunchTemplateData = { ImageId: "ami-0bad" };
  lab.cloud.apply("ec2", "CreateLaunchTemplateVersion", { LaunchTemplateName: "green", LaunchTemplateData });
  await aws(lab, narrator, [
    "start-instance-refresh",
    "--auto-scaling-group-name green",
    "--preferences MinHealthyPercentage=90,InstanceWarmup=60",
  ]);
  await until(() => lab.controllers[0].logged("BrakeApplied")[0], { timeoutMs: 90_000 });
  await until(() => lab.observer.apps.values().every((app) => lab.cluster.readyCount(app.name) >= app.replicas));
  narrator.showCluster();
}

async function rollBack(lab: Lab, narrator: Narrator) {
  narrator.showCommand(["lastcall", "refresh green --rollback"]);
  const command = lab.lastcall(["refresh", "green", "--rollback", "--yes", "--poll-interval", "500ms"]);
  const { code, stdout, stderr } = await command.exited;
  if (code !== 0) throw new Error(`the rollback failed:\n${stdout}${stderr}`);
  await until(() => lab.cluster.nodes.all().length === lab.machinesOf("green").length);
  narrator.showCluster();
}

async function keep(lab: Lab, narrator: Narrator) {
  const quote = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;
  // HOME stays the user's own, so their AWS profile is set aside by name instead.
  const { HOME, NODE_COMPILE_CACHE, ...variables } = lab.operatorEnv();
  narrator.heading("The lab is still up. Paste this into another terminal; Ctrl-C here stops it.");
  console.log("unset AWS_PROFILE AWS_SESSION_TOKEN");
  console.log(`export PATH=${quote(`${PROJECT_ROOT}.tools/lab/bin`)}:"$PATH"`);
  for (const [name, value] of Object.entries(variables)) console.log(`export ${name}=${quote(value)}`);
  console.log(`lastcall() { ${quote(process.execPath)} \\\n  ${quote(MAIN)} "$@"; }`);
  narrator.heading("Then try:");
  console.log("kubectl get pods -o wide");
  console.log("lastcall why");
  console.log("lastcall --help\n");
  await new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
}

const options = parseOptions();
// A reader that has seen enough, such as `head`, closes the pipe. The lab's servers end with this process.
process.stdout.on("error", () => process.exit());
console.log("Building lastcall, and starting a real Kubernetes control plane with stand-in");
console.log("kubelets and a simulated AWS account, all on this machine...");
const [servers] = await Promise.all([startServers(), build()]);
const lab = await Lab.open(servers);
await populate(lab);
const controller = await lab.startController({ settleMs: DEFAULT_SETTLE_MS, ...SHORT_WAITS });
const narrator = new Narrator(lab, controller);
console.log(CAST);
narrator.showCluster();
await play(lab, narrator);

const violations = await lab.observer.violations();
narrator.heading("Totals, measured from outside lastcall");
console.log(await totals(lab, narrator, violations));
if (options.keep) await keep(lab, narrator);
await controller.stop();
await servers.stop();
process.exit(violations.length > 0 ? 1 : 0);
