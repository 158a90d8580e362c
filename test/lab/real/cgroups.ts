import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** A cgroup below this process's own, in each v1 hierarchy. None exists yet. */
export function childCgroups(name: string): string[] {
  return readFileSync("/proc/self/cgroup", "utf8")
    .trim()
    .split("\n")
    .map((line) => line.split(":"))
    .filter(([, controllers]) => controllers !== "")
    .map(([, controllers, path]) => join("/sys/fs/cgroup", controllers.replace("name=", ""), path, name));
}

export function createCgroups(folders: string[]) {
  for (const folder of folders) {
    mkdirSync(folder);
    // A new cpuset has no CPU and no memory, and takes no process until it does.
    for (const file of ["cpuset.cpus", "cpuset.mems"].filter((each) => existsSync(join(folder, each)))) {
      writeFileSync(join(folder, file), readFileSync(join(dirname(folder), file)));
    }
  }
}

/** A starved pod would lose requests that no drain is to blame for, so the host's other work takes what a run leaves. */
export function favourForCpu(folders: string[]) {
  for (const path of folders.map((folder) => join(folder, "cpu.shares")).filter(existsSync)) {
    writeFileSync(path, String(64 * 1024));
  }
}

/** The command line that runs `command` inside those cgroups, under the same process id. */
export const inCgroups = (folders: string[], command: string[]) => [
  "sh",
  "-ec",
  'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@"',
  ...["sh", ...folders, "--", ...command],
];
