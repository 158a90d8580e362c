/** What `doctor` reads for each of its checks. The rules that judge it are in `core/checks/doctor.ts`. */
import { lazily } from "../../aws/account.ts";
import { callerArn } from "../../aws/identity.ts";
import { type QueueFacts, SqsQueue } from "../../aws/queue.ts";
import { Strays } from "../../cache/strays.ts";
import { autoscalerFindings, isController, mayBeAutoscaler, memoryFindings } from "../../core/checks/containers.ts";
import { controlFindings, tagFindings } from "../../core/checks/controls.ts";
import { damageFindings, retentionFindings } from "../../core/checks/damage.ts";
import * as rules from "../../core/checks/doctor.ts";
import { blocker, type Finding, warning } from "../../core/checks/findings.ts";
import { preStopFindings } from "../../core/checks/pre-stop.ts";
import { isLeaseLive } from "../../core/leader/election.ts";
import { messageOf } from "../../core/model/errors.ts";
import { parseQueueRef, type QueueRef } from "../../core/model/queue-ref.ts";
import { skewWarning } from "../../core/model/skew.ts";
import { countOf, listOf, shellWord } from "../../core/model/text.ts";
import { nodesOf } from "../../core/rollout/snapshot.ts";
import type { FoundLease } from "../../kube/lease.ts";
import { missingPermissions, serviceAccountOf } from "../../kube/permissions.ts";
import type { DoctorFlags } from "../cli/setup-flags.ts";
import { isMemberOf, surveyGroups } from "../session/groups.ts";
import type { Session } from "../session/session.ts";
import { checkContainers } from "./containers.ts";
import { checkLeftovers } from "./leftovers.ts";
import type { CheckResult } from "./result.ts";

async function checkQueue({ queue, account }: Session): Promise<CheckResult> {
  if (queue === undefined)
    return {
      summary: "",
      findings: [
        blocker("no-queue", "no lastcall Lease names a queue, so the queue was not checked", "give --queue-url"),
      ],
    };
  const describe = async (ref: QueueRef): Promise<QueueFacts> => (await SqsQueue.open(ref, account)).describe();
  const { arn, deadLetterArn } = await describe(queue);
  const deadLetters =
    deadLetterArn === undefined
      ? undefined
      : (await describe(parseQueueRef(deadLetterArn)).catch(() => undefined))?.waitingMessages;
  const findings: Finding[] = [];
  if (deadLetterArn === undefined) {
    findings.push(
      warning(
        "no-dead-letter-queue",
        `${arn} has no dead-letter queue, so an unreadable message is redelivered until it expires`,
        "add a redrive policy to the queue",
      ),
    );
  } else if (deadLetters === undefined) {
    findings.push(
      warning(
        "dead-letter-queue",
        `the dead-letter queue of ${arn} cannot be read`,
        "check that it exists, and that this identity may read it",
      ),
    );
  } else if (deadLetters > 0) {
    findings.push(
      warning(
        "dead-letters",
        `the dead-letter queue holds ${countOf(deadLetters, "message")}`,
        "read them to find who sends what lastcall cannot read, then purge it",
      ),
    );
  }
  return { summary: `${arn}, with a dead-letter queue`, findings };
}

async function checkRbac({ controllerUser }: DoctorFlags, { connection, lease }: Session): Promise<CheckResult> {
  const ownNamespace = lease?.namespace ?? connection.namespace;
  const user =
    controllerUser ?? (lease?.holder ? await serviceAccountOf(connection, ownNamespace, lease.holder) : undefined);
  const subject = { user, ownNamespace, surges: lease?.installation?.surge !== "off" };
  const missing = await missingPermissions(connection, subject);
  const who = user ?? "this kubeconfig's user (no controller pod was found; see --controller-user)";
  const fix = "upgrade the Helm release, or grant them as the chart's roles do";
  return {
    summary: `${who} may do all that the controller does`,
    findings: missing.length > 0 ? [blocker("rbac", `${who} may not ${listOf(missing, 8)}`, fix)] : [],
  };
}

/** The controller's IAM role cannot be tried from here, but its pod turns unready while any call is denied. */
async function checkLeader({ holder = "", namespace }: FoundLease, { cluster }: Session): Promise<CheckResult> {
  const pod = await cluster.pod(namespace, holder);
  const text = `${holder} leads but is not Ready, which it reports when AWS or Kubernetes denies it a call`;
  const fix = `kubectl -n ${shellWord(namespace)} logs ${shellWord(holder)}`;
  return {
    summary: `${holder} leads, in namespace ${namespace}`,
    findings: pod && !pod.ready ? [blocker("controller-unready", text, fix)] : [],
  };
}

async function checkController(session: Session): Promise<CheckResult> {
  const { lease, kubernetesError, clock } = session;
  if (kubernetesError !== undefined) throw kubernetesError;
  if (lease && isLeaseLive(lease, clock.now())) return checkLeader(lease, session);
  const fix = lease
    ? `kubectl -n ${lease.namespace} logs -l app.kubernetes.io/name=lastcall`
    : "install the chart, or start lastcall run";
  return {
    summary: "",
    findings: [
      blocker(
        "no-controller",
        lease ? "the controller's Lease has expired" : "no controller has run in this cluster",
        fix,
      ),
    ],
  };
}

export function checksFor(flags: DoctorFlags, session: Session): Record<string, () => Promise<CheckResult>> {
  const { cluster, fleet, ownership } = session;
  const nodes = lazily(async () => (await cluster.nodes.list("consistent")).items);
  const pods = lazily(async () => (await cluster.pods({ on: "any-node" }).list("consistent")).items);
  const groups = lazily(async () =>
    surveyGroups(await fleet.groupsTagged(ownership.tag), await nodes().catch(() => []), session),
  );
  return {
    identity: async () => ({ summary: await callerArn(session.account), findings: [] }),
    queue: () => checkQueue(session),
    hooks: async () => ({
      summary: `${countOf((await groups()).length, "ASG")} tagged, ${(await groups()).filter(({ ourHooks }) => ourHooks.length > 0).length} with a lastcall hook`,
      findings: [...rules.hookFindings(await groups(), ownership), ...retentionFindings(await groups())],
    }),
    claims: async () => ({
      summary: "every terminate hook has something to answer it",
      findings: rules.unclaimedFindings(await groups(), ownership),
    }),
    timeouts: async () => ({
      summary: "long enough for the pods and the fleet",
      findings: rules.timeoutFindings(await groups(), await pods()),
    }),
    protection: async () => ({
      summary: "no instance is protected from scale-in",
      findings: rules.protectionFindings(await groups()),
    }),
    rollouts: async () => ({
      summary: "each ASG launches before it terminates, in small batches, and cannot be deleted by force",
      findings: damageFindings(await groups()),
    }),
    async coverage(): Promise<CheckResult> {
      const strays = await new Strays(fleet, ownership.tag).among(await nodes(), isMemberOf(await groups()));
      return {
        summary: "every ASG with a node in this cluster is enrolled",
        findings: [...rules.coverageFindings(strays), ...rules.strangerFindings(await groups(), session.clusterName)],
      };
    },
    leftovers: async () => checkLeftovers(await groups(), await nodes().catch(() => []), session),
    controls: async () => ({
      summary: "nothing is paused or braked, and every policy tag parses",
      findings: [
        ...controlFindings(session.lease, session.clock.now()),
        ...(await groups()).flatMap(({ group }) => tagFindings(group)),
      ],
    }),
    rbac: () => checkRbac(flags, session),
    controller: () => checkController(session),
    async clock(): Promise<CheckResult> {
      const text = skewWarning(session.clock.skewMs);
      return {
        summary: "this machine's clock agrees with the API server's",
        findings: text === undefined ? [] : [warning("clock-skew", text, "check NTP on both")],
      };
    },
    memory: () =>
      checkContainers(pods(), session.connection, {
        selects: (pod) => isController(pod, session.lease?.holder),
        judge: memoryFindings,
        whenFine: "the controller's limit, if it has one, is high enough",
        whenAbsent: "not checked: no controller pod was found",
      }),
    autoscaler: () =>
      checkContainers(pods(), session.connection, {
        selects: mayBeAutoscaler,
        judge: autoscalerFindings,
        whenFine: "no cluster-autoscaler image names a version that is too old",
        whenAbsent: "no cluster-autoscaler pod was found",
      }),
    rivals: async () => ({
      summary: "no other drainer was found",
      findings: rules.rivalFindings(await pods(), await nodes()),
    }),
    async requests(): Promise<CheckResult> {
      // A failure here would be a blocker, for a check that can only warn.
      const read = await Promise.all([groups(), pods(), cluster.servicesByNamespace()]).catch(messageOf);
      if (typeof read === "string") return { summary: `not checked: ${read}`, findings: [] };
      const [tagged, all, services] = read;
      const drained = new Set(tagged.flatMap(({ members }) => nodesOf(members)).map(({ name }) => name));
      return {
        summary: "no app behind a Service lacks a preStop hook",
        findings: preStopFindings(
          all.filter(({ nodeName = "" }) => drained.has(nodeName)),
          services,
        ),
      };
    },
  };
}
