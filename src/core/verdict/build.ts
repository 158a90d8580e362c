/** What an instance was launched from: a launch template version or a launch configuration, and an AMI. */

import { z } from "zod";
import type { Member } from "../model/capacity.ts";
import type { Instance, Launches, LaunchSpec, TemplateRef } from "../model/fleet.ts";
import { digestOf, listOf, plainText } from "../model/text.ts";
import { isAlias, isSameVersion, templatesOf } from "../rollout/drift.ts";

export const storedBuild = z.object({
  template: z.object({ id: z.string().optional(), name: z.string().optional(), version: z.string() }).optional(),
  configuration: z.string().optional(),
  image: z.string().optional(),
  /** Set where the AMI came from this type's override in a mixed instances policy. */
  instanceType: z.string().optional(),
  /** The instance types that ran it. They are no part of what tells builds apart. */
  types: z.array(z.string()).optional(),
});

export type Build = z.output<typeof storedBuild>;

const MOST_TYPES = 10;
const keys = new WeakMap<Instance, string>();

/** As far as Auto Scaling tells builds apart, which does not see an AMI behind a Systems Manager parameter. */
export function buildKeyOf(instance: Instance): string {
  const { template, configurationName, imageId } = instance;
  const key = keys.get(instance) ?? digestOf([template?.id, template?.version, configurationName, imageId]);
  keys.set(instance, key);
  return key;
}

export function buildOf({ id, template, configurationName, imageId, type }: Instance, launches: Launches): Build {
  return {
    template,
    configuration: configurationName,
    image: imageId ?? launches[id]?.imageId,
    instanceType: imageId && type,
  };
}

export function templateOf({ template }: Build): TemplateRef | undefined {
  return template && { id: template.id, name: template.name, version: template.version };
}

/** An AMI that has not been read is no difference. */
function isSameBuild(a: Build, b: Build): boolean {
  const isSameSource = a.template ? isSameVersion(templateOf(a), templateOf(b)) : a.configuration === b.configuration;
  return isSameSource && (a.image === undefined || b.image === undefined || a.image === b.image);
}

export function isAmong(builds: readonly Build[], build: Build): boolean {
  return builds.some((each) => isSameBuild(each, build));
}

export function areAllAmong(builds: readonly Build[], some: readonly Build[]): boolean {
  return some.length > 0 && some.every((build) => isAmong(builds, build));
}

export function haveSameImages(builds: readonly Build[], some: readonly Build[]): boolean {
  return (
    some.length > 0 && some.every(({ image }) => image !== undefined && builds.some((each) => each.image === image))
  );
}

/** The commonest of each launch template, commonest first. An ASG with overrides may launch from several. */
export function buildsAmong(members: readonly Member[], launches: Launches): Build[] {
  const alike = Map.groupBy(members, ({ instance }) => {
    const { template, configuration, image, instanceType } = buildOf(instance, launches);
    return [template?.id, template?.version, configuration, image, instanceType].join();
  });
  const ranked = [...alike.values()]
    .sort((a, b) => b.length - a.length)
    .flatMap((same): Build[] => {
      const types = [...new Set(same.flatMap(({ instance }) => instance.type ?? []))].sort().slice(0, MOST_TYPES);
      return same.slice(0, 1).map(({ instance }) => ({ ...buildOf(instance, launches), types }));
    });
  const byOrigin = Map.groupBy(ranked, ({ template, instanceType }) => [template?.id, instanceType].join());
  return [...byOrigin.values()].flatMap(([first]) => first ?? []);
}

/** Without those that it names by an alias. */
export function buildsNamedBy(spec: LaunchSpec): Build[] {
  if (spec.configurationName !== undefined) return [{ configuration: spec.configurationName }];
  return templatesOf(spec).flatMap((template) => (isAlias(template) ? [] : { template }));
}

function buildText({ template, configuration, image }: Build): string {
  const source = template
    ? `version ${template.version} of ${template.name ?? template.id}`
    : `launch configuration ${configuration}`;
  return plainText(image ? `${source} with ${image}` : source);
}

/** Such as `version 6 of workers with ami-0123`. Undefined for none. */
export function buildsText(builds: readonly Build[] = []): string | undefined {
  return builds.length > 0 ? listOf([...new Set(builds.map(buildText))]) : undefined;
}
