/** Reads what a group would launch today, for the commands and the controller alike. */
import { UserError } from "../core/model/errors.ts";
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

async function readImages(groupName: string, spec: LaunchSpec, fleet: Fleet): Promise<LaunchImages> {
  const templates = new Map(templatesOf(spec).map((template) => [versionKeyOf(template), template]));
  const ofTemplates: Record<string, TemplateImage> = {};
  let ofInstances: LaunchImages["ofInstances"] | undefined;
  for (const [key, template] of templates) {
    const written = await fleet.templateImage(template);
    if (!written?.startsWith(PARAMETER_PREFIX)) {
      ofTemplates[key] = { parameter: undefined, imageId: written };
      continue;
    }
    // The instances come first, so that none of them can have a newer AMI than the parameter is seen to hold.
    ofInstances ??= await fleet.instanceLaunches(groupName);
    const imageId = await fleet.templateImage(template, "resolved");
    const parameter = plainText(written.slice(PARAMETER_PREFIX.length));
    if (imageId === undefined || imageId.startsWith(PARAMETER_PREFIX))
      throw new UserError(
        `EC2 did not resolve ${parameter}, the parameter that names the AMI of ${groupName}; check that it exists, and that this identity may call ssm:GetParameters on it`,
      );
    ofTemplates[key] = { parameter, imageId };
  }
  return { ofTemplates, ofInstances: ofInstances ?? {} };
}

export async function readLaunchTarget(groupName: string, spec: LaunchSpec, fleet: Fleet): Promise<LaunchTarget> {
  const target = await pin(spec, fleet);
  return { ...target, images: await readImages(groupName, target, fleet) };
}
