import type { Instance, LaunchSpec, LaunchTarget, TemplateRef, TemplateVersions } from "../model/fleet.ts";
import type { Ask, Looked } from "../model/queries.ts";

export function templatesOf({ template, overrides }: LaunchSpec): TemplateRef[] {
  return [template, ...overrides.map((override) => override.template)].filter((each) => each !== undefined);
}

export function isAlias({ version }: TemplateRef): boolean {
  return version.startsWith("$");
}

export function versionKeyOf({ id, name, version }: TemplateRef): string {
  return `${id ?? name} ${version}`;
}

/** The same spec with `$Latest` and `$Default` replaced by numbers, which is how instances report theirs. */
export function pinned(
  spec: LaunchSpec,
  versionsOf: (template: TemplateRef) => TemplateVersions | undefined,
): LaunchSpec {
  const pin = (template: TemplateRef | undefined): TemplateRef | undefined => {
    const versions = template && isAlias(template) ? versionsOf(template) : undefined;
    if (template === undefined || versions === undefined) return template;
    return { ...template, version: String(template.version === "$Latest" ? versions.latest : versions.default) };
  };
  const overrides = spec.overrides.map((override) => ({ ...override, template: pin(override.template) }));
  return { ...spec, template: pin(spec.template), overrides };
}

/** `occasion` keeps an answer from before it from being used. */
export function pinnedBy(spec: LaunchSpec, occasion: string, ask: Ask): Looked<LaunchSpec> {
  const look = (template: TemplateRef): Looked<TemplateVersions> => ask("templateVersions", template, occasion);
  const unanswered = templatesOf(spec)
    .filter(isAlias)
    .map(look)
    .find((answer) => typeof answer === "string");
  return unanswered ?? pinned(spec, (template) => look(template) as TemplateVersions);
}

export function isSameVersion(a: TemplateRef | undefined, b: TemplateRef | undefined): boolean {
  if (a === undefined || b === undefined || a.version !== b.version) return false;
  return a.id !== undefined && b.id !== undefined ? a.id === b.id : a.name === b.name;
}

/** One of the Systems Manager parameters from which the target takes its AMIs, if it has any. */
export function parameterOf({ images }: LaunchTarget): string | undefined {
  return Object.values(images?.ofTemplates ?? {}).find(({ parameter }) => parameter !== undefined)?.parameter;
}

/** `template` is what AWS's skip matching is documented to see: the template, its version and the instance type. */
export type Drift = "template" | "image";

/** How the instance differs from what its group would launch today. An AMI that was not read is no difference. */
export function driftOf(instance: Instance, target: LaunchTarget): Drift | undefined {
  const { configurationName, template, overrides, images } = target;
  if (configurationName !== undefined) return instance.configurationName === configurationName ? undefined : "template";
  const plain = { instanceType: undefined, template, imageId: undefined };
  const candidates = (overrides.length > 0 ? overrides : [plain]).filter(
    // An override with no type chooses by attributes, which any running instance is taken to meet.
    ({ instanceType = instance.type, template: own = template }) =>
      instanceType === instance.type && isSameVersion(instance.template, own),
  );
  if (candidates.length === 0) return "template";
  const running = instance.imageId ?? images?.ofInstances[instance.id]?.imageId;
  const isCurrent = candidates.some(({ imageId, template: own = template }) => {
    if (imageId !== undefined) return running === imageId;
    const wanted = own && images?.ofTemplates[versionKeyOf(own)]?.imageId;
    return wanted === undefined || running === undefined || running === wanted;
  });
  return isCurrent ? undefined : "image";
}

export function isOutdated(instance: Instance, target: LaunchTarget): boolean {
  return driftOf(instance, target) !== undefined;
}
