import { lazily } from "../aws/account.ts";
import { callerArn } from "../aws/identity.ts";
import { type QueueFacts, SqsQueue } from "../aws/queue.ts";
import * as rules from "../core/doctor.ts";
import { isLeaseLive } from "../core/election.ts";
import { messageOf } from "../core/errors.ts";
import { blocker, type Finding, hasBlocker, tidy, warning } from "../core/findings.ts";
import { parseQueueRef, type QueueRef } from "../core/queue-ref.ts";
import { countOf, listOf, shellWord } from "../core/text.ts";
import type { FoundLease } from "../kube/lease.ts";
import { missingPermissions, serviceAccountOf } from "../kube/permissions.ts";
import { fixFor } from "./cli/advice.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import type { DoctorFlags } from "./cli/setup-flags.ts";
import { findingLines, hanging, Terminal } from "./render/terminal.ts";
import { surveyGroups } from "./site/groups.ts";
import { openSite, type Site } from "./site/site.ts";

/** `summary` is said when there are no findings. */
type Result = { summary: string; findings: Finding[] };

async function checkQueue({ queue, account }: Site): Promise<Result> {
  if (queue === undefined)
    return {
      summary: "",
      findings: [blocker("no-queue", "no controller has told which queue it reads", "give --queue-url")],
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
        `${arn} has no dead-letter queue, so an unreadable message comes round until it expires`,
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

async function checkRbac({ controllerUser }: DoctorFlags, { connection, lease }: Site): Promise<Result> {
  const ownNamespace = lease?.namespace ?? connection.namespace;
  const user =
    controllerUser ?? (lease?.holder ? await serviceAccountOf(connection, ownNamespace, lease.holder) : undefined);
  const missing = await missingPermissions(connection, {
    user,
    ownNamespace,
    surges: lease?.installation?.surge !== "off",
  });
  const who = user ?? "this kubeconfig's user (no controller pod was found; see --controller-user)";
  const fix = "upgrade the Helm release, or grant them as the chart's roles do";
  return {
    summary: `${who} may do all that the controller does`,
    findings: missing.length > 0 ? [blocker("rbac", `${who} may not ${listOf(missing, 8)}`, fix)] : [],
  };
}

/** The controller's IAM role cannot be tried from here, but its pod turns unready while any call is denied. */
async function checkLeader({ holder = "", namespace }: FoundLease, { cluster }: Site): Promise<Result> {
  const pod = await cluster.pod(namespace, holder);
  const text = `${holder} leads but is not Ready, which it reports when AWS or Kubernetes denies it a call`;
  const fix = `kubectl -n ${shellWord(namespace)} logs ${shellWord(holder)}`;
  return {
    summary: `${holder} leads, in namespace ${namespace}`,
    findings: pod && !pod.ready ? [blocker("controller-unready", text, fix)] : [],
  };
}

async function checkController(site: Site): Promise<Result> {
  const { lease, kubernetesError, clock } = site;
  if (kubernetesError !== undefined) throw kubernetesError;
  if (lease && isLeaseLive(lease, clock.now())) return checkLeader(lease, site);
  const fix = lease
    ? `kubectl -n ${lease.namespace} logs -l app.kubernetes.io/name=lastcall`
    : "install the chart, or start lastcall run";
  return {
    summary: "",
    findings: [
      blocker(
        "no-controller",
        lease ? "the controller's Lease has run out" : "no controller has run in this cluster",
        fix,
      ),
    ],
  };
}

function checksFor(flags: DoctorFlags, site: Site): Record<string, () => Promise<Result>> {
  const { cluster, fleet, ownership } = site;
  const nodes = lazily(async () => (await cluster.nodes.list("consistent")).items);
  const pods = lazily(async () => (await cluster.pods({ on: "any-node" }).list("consistent")).items);
  const groups = lazily(async () =>
    surveyGroups(await fleet.groupsTagged(ownership.tag), await nodes().catch(() => []), site),
  );
  return {
    identity: async () => ({ summary: await callerArn(site.account), findings: [] }),
    queue: () => checkQueue(site),
    hooks: async () => ({
      summary: `${countOf((await groups()).length, "group")} tagged, ${(await groups()).filter(({ ourHooks }) => ourHooks.length > 0).length} with a hook of ours`,
      findings: rules.hookFindings(await groups(), ownership),
    }),
    claims: async () => ({
      summary: "no terminate hook lacks an owner",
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
    async coverage(): Promise<Result> {
      const covered = new Set((await groups()).flatMap(({ members }) => members.map(({ instance }) => instance.id)));
      const others = (await nodes()).flatMap(({ instanceId }) =>
        instanceId && !covered.has(instanceId) ? instanceId : [],
      );
      const tagged = new Set((await groups()).map(({ group }) => group.name));
      const strays = (await fleet.instances(others)).filter(({ groupName }) => !tagged.has(groupName));
      return {
        summary: "every node that is in a group is in an enrolled one",
        findings: [...rules.coverageFindings(strays), ...rules.strangerFindings(await groups(), site.clusterName)],
      };
    },
    rbac: () => checkRbac(flags, site),
    controller: () => checkController(site),
    rivals: async () => ({
      summary: "no other drainer was found",
      findings: rules.rivalFindings(await pods(), await nodes()),
    }),
  };
}

export async function doctor(flags: DoctorFlags): Promise<ExitCode> {
  const site = await openSite(flags, "optional");
  const checks = await Promise.all(
    Object.entries(checksFor(flags, site)).map(async ([name, check]) => {
      const { summary, findings } = await check().catch((error: unknown): Result => {
        return {
          summary: "",
          findings: [
            blocker("check-failed", messageOf(error), fixFor(error) ?? "mend that, and run lastcall doctor again"),
          ],
        };
      });
      return {
        name,
        ok: findings.length === 0,
        summary: findings.length === 0 ? summary : null,
        findings: tidy(findings),
      };
    }),
  );
  const findings = tidy(checks.flatMap((check) => check.findings));
  const blockers = findings.filter(({ severity }) => severity === "blocker").length;
  new Terminal(flags.output).result({ cluster: site.clusterName, ok: blockers === 0, checks }, () => [
    ...checks.map(({ name, summary }) =>
      hanging(`${summary ? "ok" : "--"}  ${name.padEnd(12)}`, summary ?? "see below", summary ? "green" : "yellow"),
    ),
    "",
    ...(findings.length > 0
      ? [
          ...findingLines(findings),
          "",
          `${countOf(blockers, "blocker")}, ${countOf(findings.length - blockers, "warning")}.`,
        ]
      : ["All is well."]),
  ]);
  return hasBlocker(findings) ? EXIT.blocked : EXIT.ok;
}
