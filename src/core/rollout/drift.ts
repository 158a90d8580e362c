import type { Instance, LaunchSpec, TemplateRef, TemplateVersions } from "../fleet.ts";

export function templatesOf({ template, overrides }: LaunchSpec): TemplateRef[] {
  return [template, ...overrides.map((override) => override.template)].filter((each) => each !== undefined);
}

export function isAlias({ version }: TemplateRef): boolean {
  return version.startsWith("$");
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

function isSameTemplate(a: TemplateRef | undefined, b: TemplateRef | undefined): boolean {
  if (a === undefined || b === undefined || a.version !== b.version) return false;
  return a.id !== undefined && b.id !== undefined ? a.id === b.id : a.name === b.name;
}

/** Whether the group would launch something else today. The spec must be pinned. */
export function isOutdated(instance: Instance, { configurationName, template, overrides }: LaunchSpec): boolean {
  if (configurationName !== undefined) return instance.configurationName !== configurationName;
  if (overrides.length === 0) return !isSameTemplate(instance.template, template);
  return !overrides.some(
    // An override with no type chooses by attributes, which any running instance is taken to meet.
    ({ instanceType = instance.type, template: own = template }) =>
      instanceType === instance.type && isSameTemplate(instance.template, own),
  );
}
