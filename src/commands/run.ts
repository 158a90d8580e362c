import { once } from "node:events";
import { hostname } from "node:os";
import { AutoScalingApi } from "../aws/auto-scaling.ts";
import { AwsBalancers } from "../aws/balancers.ts";
import { Ec2 } from "../aws/ec2.ts";
import { AwsFleet } from "../aws/fleet.ts";
import { callerArn } from "../aws/identity.ts";
import { SqsQueue } from "../aws/queue.ts";
import { Controller } from "../controller/controller.ts";
import { DryRun } from "../controller/drain/dry-run.ts";
import { Denials } from "../controller/telemetry/denials.ts";
import { logReport } from "../controller/telemetry/log-report.ts";
import { Metrics } from "../controller/telemetry/metrics.ts";
import { serveProbes } from "../controller/telemetry/server.ts";
import { Webhook } from "../controller/telemetry/webhook.ts";
import { type CallObserver, type FailureKind, failureOf } from "../core/model/errors.ts";
import { storedPolicy } from "../core/model/installation.ts";
import type { Identity } from "../core/model/policy.ts";
import type { Ports } from "../core/model/ports.ts";
import type { EventName, Reporter } from "../core/model/reports.ts";
import { plainText, terminalSafeJson } from "../core/model/text.ts";
import { MINUTE_MS, SECOND_MS } from "../core/model/time.ts";
import { storedDefaults } from "../core/replacement/rules.ts";
import { kubeCluster } from "../kube/cluster.ts";
import { type KubeTarget, loadKubeTarget } from "../kube/config.ts";
import { Connection } from "../kube/connection.ts";
import { Events } from "../kube/events.ts";
import { sleep, systemClock } from "../runtime/clock.ts";
import { keepHeapSmall } from "../runtime/heap.ts";
import { createLogger } from "../runtime/log.ts";
import { terminationSignal } from "../runtime/signals.ts";
import { Watchdog } from "../runtime/watchdog.ts";
import { explain } from "./cli/advice.ts";
import { ownershipOf } from "./cli/common-flags.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import type { Translation } from "./cli/nth.ts";
import { policyOf, type RunFlags } from "./cli/run-flags.ts";
import { VERSION } from "./cli/version.ts";
import { connectToAws } from "./session/connect.ts";

const CHECK_TIMEOUT_MS = 8 * SECOND_MS;
const STOP_TIMEOUT_MS = 5 * SECOND_MS;
const DRY_RUN_REMINDER_MS = 5 * MINUTE_MS;
/** The log level may itself come from a stray variable. */
const ALWAYS_LOGGED: readonly EventName[] = ["DoubtfulSetting", "NotDraining"];

function identityOf({ podName }: RunFlags, { inCluster, namespace }: KubeTarget): Identity {
  const name = podName ?? (inCluster ? hostname() : undefined);
  return {
    replicaId: name ?? `${hostname()}-${process.pid}`,
    pod: name === undefined ? undefined : { namespace, name },
  };
}

function within<Value>(
  timeoutMs: number,
  work: Promise<Value>,
  signal = new AbortController().signal,
): Promise<Value | undefined> {
  return Promise.race([work, sleep(systemClock, timeoutMs, signal).then(() => undefined)]);
}

/** A mistake in the set-up stops the start. An outage does not: there may be hooks to keep alive. */
function check<Value>(
  call: Promise<Value>,
  fatal: readonly FailureKind[],
  signal: AbortSignal,
): Promise<Value | undefined> {
  const lenient = call.catch((error: unknown) => {
    if (fatal.includes(failureOf(error)?.kind ?? "rejected")) throw error;
    return undefined;
  });
  return within(CHECK_TIMEOUT_MS, lenient, signal);
}

/** A forgotten dry run looks healthy in every other way, while nodes leave undrained. */
async function remindOfDryRun(report: Reporter, signal: AbortSignal): Promise<void> {
  const text =
    "this is a dry run, so no node is drained and no lifecycle hook is answered; to end it, remove --dry-run, LASTCALL_DRY_RUN or DRY_RUN";
  while (!signal.aborted) {
    report({ event: "NotDraining", text });
    await sleep(systemClock, DRY_RUN_REMINDER_MS, signal);
  }
}

export async function run(flags: RunFlags, notes: Translation["notes"]): Promise<ExitCode> {
  keepHeapSmall();
  const signal = terminationSignal();
  const metrics = new Metrics();
  const denials = new Denials();
  const observe: CallObserver = (service, action, failure) => {
    metrics.observeCall(service, action, failure);
    denials.observeCall(action, failure, clock.now());
  };

  const target = loadKubeTarget(flags);
  const connection = new Connection(target, observe);
  const clock = connection.serverClock;
  const account = connectToAws(flags, observe);
  const queue = await SqsQueue.open(flags.queueUrl, account);
  const fleet = new AwsFleet(new AutoScalingApi(account), new Ec2(account));
  const balancers = new AwsBalancers(account);
  const [queueFacts] = await Promise.all([
    check(queue.describe(), ["denied", "rejected", "unreachable"], signal),
    check(fleet.groupsNamed([flags.clusterName]), ["denied", "rejected"], signal),
    check(kubeCluster(connection).readLease(), ["denied", "rejected"], signal),
    balancers.warmUp(),
  ]);
  const queueArn = queueFacts?.arn ?? (await queue.presumedArn());
  const ownership = { ...ownershipOf(flags, queueArn), claimsEveryNode: flags.spotForEveryNode };
  const { clusterName, groupTag, hookName: hookNames } = flags;
  const policy = policyOf(flags);
  const cluster = kubeCluster(connection, {
    ...{ v: 1, clusterName, groupTag, hookNames, queueArn, ...storedPolicy(policy) },
    replacement: storedDefaults(policy),
  });
  const ports: Ports = { queue, fleet, balancers, cluster };

  const log = await createLogger(flags, terminalSafeJson);
  const unfilteredLog = log.child({}, { level: "info" });
  const events = new Events(connection);
  const report: Reporter = (raw) => {
    const told = { ...raw, text: plainText(raw.text) };
    logReport(ALWAYS_LOGGED.includes(told.event) ? unfilteredLog : log, told);
    metrics.record(told);
    if (flags.dryRun) return;
    events.record(told);
    webhook?.record(told);
  };
  const { webhookUrl: url, webhookFormat: format } = flags;
  const webhook: Webhook | undefined = url && new Webhook({ url, format, clusterName }, { clock, signal, report });

  const watchdog = new Watchdog(systemClock);
  const server = await serveProbes(flags.listen, {
    health: () => watchdog.stalled().map((loop) => `the ${loop} loop has stopped making progress`),
    readiness: () => [
      ...(controller.snapshot().knowsNodes ? [] : ["the Nodes have not been listed yet"]),
      ...denials.current(clock.now()).map((action) => `access to ${action} is denied`),
    ],
    metrics: () => metrics.render(controller.snapshot(), clock.now()),
  });
  report({
    event: "Started",
    text: `lastcall ${VERSION} serves ${flags.clusterName} at ${target.server}, from ${queue.url}`,
  });
  for (const note of notes) report(note);
  if (flags.dryRun) void remindOfDryRun(report, signal);
  callerArn(account).then(
    (arn) => report({ event: "Identity", text: `calling AWS as ${arn}` }),
    (error: unknown) =>
      report({ event: "Identity", text: `could not learn which AWS identity this is: ${explain(error)}` }),
  );
  const settings = { policy, ownership, identity: identityOf(flags, target) };
  const context = { ...ports, ...settings, clock, report, watchdog, signal };
  const controller: Controller | DryRun = flags.dryRun ? new DryRun(context) : new Controller(context);

  if (!signal.aborted) await once(signal, "abort");
  report({ event: "Stopping", text: "stopping; the next replica carries on from AWS and the Nodes" });
  server.close();
  await within(STOP_TIMEOUT_MS, Promise.all([controller.stopped, events.flushed(), webhook?.flushed()]));
  log.flush();
  return EXIT.ok;
}
