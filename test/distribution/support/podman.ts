import { existsSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { output } from "../../e2e/support/programs.ts";
import { Child, type Env } from "../../lab/support/child.ts";

export const BASE_IMAGE = "localhost/lastcall-base:test";

/** Asks nothing of the host's systemd, firewall or limits, so that it also works inside a CI container. */
const CONTAINERS_CONF = `
[containers]
netns = "host"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
`;

/** Stands in for the official Node image, which is on a registry: this machine's Node, npm, shell and their libraries. */
async function packBase(folder: string): Promise<string> {
  const npm = realpathSync(await output("sh", ["-c", "command -v npm"]));
  const programs = [process.execPath, "/bin/sh", "/usr/bin/env"];
  const libraries = (await output("ldd", programs)).match(/\/\S+(?= \(0x)/g) ?? [];
  const files = new Set([...programs, ...libraries, dirname(dirname(npm))].map((path) => join(path)));
  const archive = join(folder, "base.tar");
  await output("tar", ["--create", "--dereference", "--hard-dereference", "--file", archive, ...files]);
  mkdirSync(join(folder, "extra/bin"), { recursive: true });
  mkdirSync(join(folder, "extra/tmp"));
  symlinkSync(npm, join(folder, "extra/bin/npm"));
  await output("tar", ["--append", "--file", archive, "--directory", join(folder, "extra"), "bin/npm", "tmp"]);
  return archive;
}

/** vfs copies every file for each layer, so it is only for where overlay cannot be had, as on another overlay. */
async function chooseStore(folder: string, env: Env): Promise<string[]> {
  const store = (driver: string) => [
    `--storage-driver=${driver}`,
    `--root=${folder}/${driver}`,
    `--runroot=${folder}/${driver}-run`,
    `--tmpdir=${folder}/${driver}-tmp`,
  ];
  const overlay = [...store("overlay"), "--storage-opt=overlay.skip_mount_home=true"];
  const { code } = await new Child("podman", [...overlay, "images"], env).exited;
  return code === 0 ? overlay : store("vfs");
}

/** A Podman of the test's own, with all its storage in `folder` and `BASE_IMAGE` in it. */
export async function openPodman(folder: string, baseEnv: Env) {
  const env = { HOME: folder, TMPDIR: folder, CONTAINERS_CONF: join(folder, "containers.conf") };
  writeFileSync(env.CONTAINERS_CONF, CONTAINERS_CONF);
  const store = await chooseStore(folder, env);
  const podman = (...args: string[]) => output("podman", [...store, ...args], env);

  const variables = Object.entries({ ...baseEnv, PATH: `${dirname(process.execPath)}:/bin` });
  const changes = variables.map(([name, value]) => `--change=ENV ${name}=${value}`);
  await podman("import", ...changes, await packBase(folder), BASE_IMAGE);
  return { podman, store, env };
}

/** The same, as a service that testcontainers can drive. */
export async function startPodman(folder: string, baseEnv: Env) {
  const socket = join(folder, "podman.sock");
  const { podman, store, env } = await openPodman(folder, baseEnv);
  const service = new Child("podman", [...store, "system", "service", "--time=0", `unix://${socket}`], env);
  await service.until(() => existsSync(socket));
  const host = `unix://${socket}`;
  // testcontainers would go on to look for another engine if this one did not answer.
  await output("podman", ["--url", host, "version"], env);
  return {
    host,
    async stop() {
      await podman("rm", "--all", "--force", "--time=0");
      await service.stop();
    },
  };
}
