import { type Change, type Enrollee, planEnrolment, planRemoval, type Terms } from "../core/enrolment.ts";
import { messageOf, UsageError } from "../core/errors.ts";
import { hasBlocker, tidy } from "../core/findings.ts";
import { EXIT, type ExitCode } from "./cli/exit-codes.ts";
import type { EnrollFlags } from "./cli/setup-flags.ts";
import { groupNames } from "./cli/values.ts";
import { findingLines, hanging, styled, Terminal } from "./render/terminal.ts";
import { findGroups } from "./site/groups.ts";
import { type AwsSite, openAwsSite, openSite } from "./site/site.ts";

/** Groups are often enrolled before there is a controller, or even a kubeconfig. */
async function open(flags: EnrollFlags): Promise<AwsSite> {
  if (flags.clusterName !== undefined && flags.queueUrl !== undefined) return openAwsSite(flags);
  return openSite(flags, "optional").catch((error: unknown) => {
    if (error instanceof UsageError) throw error;
    if (flags.clusterName !== undefined) return openAwsSite(flags);
    throw new UsageError(`give --cluster-name, since the controller cannot be asked for it (${messageOf(error)})`);
  });
}

/** With no `--role-arn`, the role is the one that another group's hook already uses for this queue. */
async function deliveryFor({ roleArn }: EnrollFlags, site: AwsSite): Promise<Terms["delivery"]> {
  const { queueArn: targetArn } = site.ownership;
  if (targetArn === undefined) {
    if (roleArn !== undefined) throw new UsageError("--role-arn needs a queue to send to; give --queue-url");
    return undefined;
  }
  if (roleArn !== undefined) return { targetArn, roleArn };
  for (const { group } of await site.fleet.groupsTagged(site.ownership.tag)) {
    const model = (await site.fleet.hooks(group.name)).find((hook) => hook.targetArn === targetArn);
    if (model?.roleArn !== undefined) return { targetArn, roleArn: model.roleArn };
  }
  return undefined;
}

function apply(change: Change, { fleet, operations }: AwsSite): Promise<void> {
  const { groupName } = change;
  switch (change.kind) {
    case "tag":
      return fleet.tag(groupName, change.key, change.value);
    case "untag":
      return operations.untag(groupName, change.key);
    case "put-hook":
      return operations.putHook(groupName, change.hook);
    case "delete-hook":
      return operations.deleteHook(groupName, change.hookName);
    case "retention":
      return operations.setRetention(groupName, change.retains);
    default:
      return change satisfies never;
  }
}

export async function enroll(flags: EnrollFlags, operands: readonly string[]): Promise<ExitCode> {
  if (flags.remove && (flags.launchHook || flags.retain))
    throw new UsageError("--remove undoes everything; leave out --launch-hook and --retain");
  const terminal = new Terminal(flags.output);
  const site = await open(flags);
  const listings = await findGroups(operands.flatMap(groupNames), site);
  const enrollees = await Promise.all(
    listings.map(
      async (listing): Promise<Enrollee> => ({ ...listing, hooks: await site.fleet.hooks(listing.group.name) }),
    ),
  );
  const delivery = flags.remove ? undefined : await deliveryFor(flags, site);
  const terms = { ...flags, delivery, ...site.ownership, clusterName: site.clusterName };
  const plans = enrollees.map((enrollee) => (flags.remove ? planRemoval : planEnrolment)(enrollee, terms));
  const changes = plans.flatMap((plan) => plan.changes);
  const findings = tidy(plans.flatMap((plan) => plan.findings));

  const planLines = [
    ...[...Map.groupBy(changes, ({ groupName }) => groupName)].flatMap(([name, own]) => [
      styled("bold", name),
      ...own.map(({ text }) => hanging("  - ", text)),
    ]),
    ...findingLines(findings),
  ];
  const finish = (result: string, lines: readonly string[], code: ExitCode = EXIT.ok): ExitCode => {
    const listed = changes.map(({ groupName, kind, text }) => ({ group: groupName, kind, text }));
    terminal.result({ command: "enroll", result, changes: listed, findings }, () => lines);
    return code;
  };
  if (hasBlocker(findings)) return finish("blocked", [...planLines, "Nothing was changed."], EXIT.blocked);
  if (changes.length === 0)
    return finish(flags.dryRun ? "planned" : "done", [...planLines, "There is nothing to change."]);
  if (flags.dryRun) return finish("planned", [...planLines, "Nothing was changed."]);
  terminal.say(...planLines);
  if (!(await terminal.confirm("Go ahead?", flags.yes)))
    return finish("declined", ["Nothing was changed."], EXIT.usage);
  for (const change of changes) await apply(change, site);
  return finish("done", [flags.remove ? "Done." : "Done. lastcall doctor checks the whole path."]);
}
