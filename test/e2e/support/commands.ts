import type { Lab } from "../../lab/lab.ts";

const QUICK = ["--poll-interval", "100ms"];

/** Starts a rollout command, written as one line, that does not ask first. */
export const start = (lab: Lab, line: string) => lab.lastcall([...line.split(" "), "--yes", ...QUICK]);

/** Runs it to its end, and returns its JSON document along with the exit code. */
export async function runForJson(lab: Lab, line: string) {
  const { code, stdout, stderr } = await start(lab, `${line} --output json`).exited;
  if (stdout === "") throw new Error(`lastcall ${line} printed no document: ${stderr}`);
  return { code, ...JSON.parse(stdout) };
}

export function newVersion({ cloud }: Lab, LaunchTemplateName = "blue") {
  cloud.apply("ec2", "CreateLaunchTemplateVersion", { LaunchTemplateName, LaunchTemplateData: { ImageId: "ami-2" } });
}

export const versionsOf = ({ cloud }: Lab, group = "blue") =>
  cloud.instancesOf(group).map(({ template }) => Number(template?.version));

export const operatorWrites = (lab: Lab) =>
  lab.cloud.calls.filter((call) => !lab.awsCalls().includes(call) && !/^(Describe|Get)/.test(call.action));

/** The tags, suspensions, cordons, taints and annotations that a rollout may have left. */
export function marksIn({ cloud, cluster }: Lab) {
  const onGroups = cloud.groups().flatMap(({ tags, suspended }) => [...tags.keys(), ...suspended]);
  const onNodes = cluster.nodes
    .all()
    .flatMap(({ metadata, spec }) => [
      ...Object.keys(metadata.annotations ?? {}),
      ...(spec.taints ?? []).map(({ key }: { key: string }) => key),
      ...(spec.unschedulable ? [`cordon on ${metadata.name}`] : []),
    ]);
  return [...onGroups, ...onNodes].filter((mark) => !/^(\w+\.)*kubernetes\.io\//.test(mark));
}
