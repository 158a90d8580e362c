/** Makes the files of a release, and prints the release's addresses as `name=value` lines. It pushes nothing. */
import { spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { parse, parseDocument } from "yaml";

const ROOT = join(import.meta.dirname, "..");
const CHART = "charts/lastcall";
const USAGE = "node scripts/package-release.ts --tag vVERSION --registry HOST --repository OWNER/NAME --out FOLDER";
/** Semantic versions, less the `+build` part that an image's tag cannot hold. */
const VERSION_TAG = /^v(\d+\.\d+\.\d+(?:-[\dA-Za-z.-]+)?)$/;
const HOST = /^[a-z\d]([a-z\d.-]*[a-z\d])?(:\d+)?$/;
/** Narrower than the names that GitHub allows a repository. */
const PATH_COMPONENT = /^[a-z\d]+((\.|__?|-+)[a-z\d]+)*$/;

const read = (path: string): string => readFileSync(resolve(ROOT, path), "utf8");

/** Standard output is kept for the addresses. */
function run(program: string, ...args: string[]): void {
  const { error, status } = spawnSync(program, args, { cwd: ROOT, stdio: ["ignore", process.stderr, process.stderr] });
  if (error) throw new Error(`${program} cannot be run; install it, and put it on the PATH`);
  if (status !== 0) throw new Error(`"${program} ${args[0]}" failed; mend the error above, and empty the --out folder`);
}

function versionOf(tag: string): string {
  const version = VERSION_TAG.exec(tag.trim())?.[1];
  if (version === undefined) throw new Error(`the tag ${tag} is not a version; write it like v1.2.3 or v1.2.3-rc.1`);
  const chart = parse(read(`${CHART}/Chart.yaml`));
  const others = Object.entries({
    "version in package.json": JSON.parse(read("package.json")).version,
    "version in Chart.yaml": chart.version,
    "appVersion in Chart.yaml": chart.appVersion,
  }).flatMap(([place, declared]) => (declared === version ? [] : `${place} is ${declared}`));
  if (others.length > 0)
    throw new Error(`the tag is ${tag}, but ${others.join(", ")}; commit ${version} there, and tag that commit`);
  return version;
}

function registryOf(typed: string): string {
  const host = typed
    .trim()
    .toLowerCase()
    .replace(/^(https|oci):\/\/|\/+$/g, "");
  if (!HOST.test(host))
    throw new Error("the registry must be a host name with no user; a path belongs in --repository");
  return host;
}

function imagePathOf(repository: string): string {
  const path = repository.trim().toLowerCase();
  if (!path.split("/").every((component) => PATH_COMPONENT.test(component)))
    throw new Error(`${repository} cannot name an image; rename it to letters and digits, joined by ".", "_" or "-"`);
  return path;
}

/** From a copy, so that the chart in the repository goes on naming no image. */
function packageChart(image: string, runbookUrl: string, version: string, out: string): void {
  const scratch = mkdtempSync(join(tmpdir(), "lastcall-chart-"));
  try {
    const copy = join(scratch, "lastcall");
    cpSync(join(ROOT, CHART), copy, { recursive: true });
    const values = parseDocument(read(`${CHART}/values.yaml`));
    values.setIn(["image", "repository"], image);
    values.setIn(["prometheusRule", "runbookUrl"], runbookUrl);
    writeFileSync(join(copy, "values.yaml"), values.toString());
    run("helm", "package", copy, "--destination", scratch);
    // Helm gives its archive the same name as npm does.
    cpSync(join(scratch, `lastcall-${version}.tgz`), join(out, `lastcall-chart-${version}.tgz`));
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

function packageCommand(out: string): void {
  // The package's `prepare` script builds it, whatever the user's npm configuration says about scripts.
  run("npm", "pack", "--ignore-scripts=false", "--loglevel=warn", "--pack-destination", out);
}

function writeChecksums(out: string): void {
  const lines = readdirSync(out)
    .sort()
    .map((name) => `${hash("sha256", readFileSync(join(out, name)))}  ${name}\n`);
  writeFileSync(join(out, "SHA256SUMS"), lines.join(""));
}

function main(): void {
  const text = { type: "string" } as const;
  const { values } = parseArgs({ options: { tag: text, registry: text, repository: text, out: text } });
  if (!values.tag || !values.registry || !values.repository || !values.out) throw new Error(`usage: ${USAGE}`);
  const version = versionOf(values.tag);
  const registry = registryOf(values.registry);
  const image = `${registry}/${imagePathOf(values.repository)}`;
  const out = resolve(values.out);
  if (existsSync(out) && readdirSync(out).length > 0)
    throw new Error(`${out} is not empty, and all that is in it would be released; empty it, or choose another --out`);

  mkdirSync(out, { recursive: true });
  packageChart(image, `https://github.com/${values.repository.trim()}/blob/v${version}/docs/runbook.md`, version, out);
  packageCommand(out);
  cpSync(join(ROOT, "infra/cloudformation/lastcall.yaml"), join(out, "lastcall-cloudformation.yaml"));
  writeChecksums(out);
  const addresses = { version, registry, image, charts: `oci://${image}/charts` };
  for (const [name, value] of Object.entries(addresses)) console.log(`${name}=${value}`);
}

try {
  main();
} catch (error) {
  console.error(`error: ${(error as Error).message}`);
  process.exitCode = 1;
}
