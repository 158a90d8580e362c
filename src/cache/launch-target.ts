/** Reads what a group would launch today, for the commands and the controller alike. */
import { failureOf, messageOf } from "../core/model/errors.ts";
import type { LaunchImages, LaunchSpec, LaunchTarget, TemplateImage, TemplateVersions } from "../core/model/fleet.ts";
import type { Fleet } from "../core/model/ports.ts";
import { plainText } from "../core/model/text.ts";
import { isAlias, pinned, templatesOf, versionKeyOf } from "../core/rollout/drift.ts";

const PARAMETER_PREFIX = "resolve:ssm:";

export async function pin(spec: LaunchSpec, fleet: Fleet): Promise<LaunchSpec> {
  const versions = new Map<string | undefined, TemplateVersions>();
  for (const template of templatesOf(spec).filter(isAlias)) {
    if (!versions.has(template.id ?? template.name))
      versions.set(template.id ?? template.name, await fleet.templateVersions(template));
  }
  return pinned(spec, (template) => versions.get(template.id ?? template.name));
}

/** A role that was written for an earlier release may read none of this, and versions can still be compared under it. */
async function readImages(groupName: string, spec: LaunchSpec, fleet: Fleet): Promise<LaunchImages> {
  let unread: LaunchImages["unread"];
  const unlessRefused = <Answer>(permission: string, read: Promise<Answer>): Promise<Answer | undefined> =>
    read.catch((error: unknown) => {
      const kind = failureOf(error)?.kind;
      if (kind !== "denied" && kind !== "rejected") throw error;
      unread ??= { permission, error: plainText(messageOf(error), 200) };
      return undefined;
    });
  const templates = new Map(templatesOf(spec).map((template) => [versionKeyOf(template), template]));
  const ofTemplates: Record<string, TemplateImage> = {};
  let ofInstances: LaunchImages["ofInstances"] | undefined;
  for (const [key, template] of templates) {
    const written = await unlessRefused("ec2:DescribeLaunchTemplateVersions", fleet.templateImage(template));
    if (!written?.startsWith(PARAMETER_PREFIX)) {
      ofTemplates[key] = { parameter: undefined, imageId: written };
      continue;
    }
    // The instances come first, so that none of them can have a newer AMI than the parameter is seen to hold.
    ofInstances ??= await unlessRefused("ec2:DescribeInstances", fleet.instanceImages(groupName));
    const imageId = await unlessRefused("ssm:GetParameters", fleet.templateImage(template, "resolved"));
    const parameter = plainText(written.slice(PARAMETER_PREFIX.length));
    const isResolved = imageId !== undefined && !imageId.startsWith(PARAMETER_PREFIX);
    if (!isResolved) unread ??= { permission: "ssm:GetParameters", error: `EC2 did not resolve ${parameter}` };
    ofTemplates[key] = { parameter, imageId: isResolved ? imageId : undefined };
  }
  return { ofTemplates, ofInstances: ofInstances ?? {}, unread };
}

export async function readLaunchTarget(groupName: string, spec: LaunchSpec, fleet: Fleet): Promise<LaunchTarget> {
  const target = await pin(spec, fleet);
  return { ...target, images: await readImages(groupName, target, fleet) };
}
