import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { childCgroups } from "../lab/real/cgroups.ts";
import { Child } from "../lab/support/child.ts";
import { until } from "../lab/support/until.ts";

const moduleAt = (name: string) => fileURLToPath(new URL(`../lab/real/${name}`, import.meta.url));

const RUN_A_MACHINE = `
  import { Computer } from "${moduleAt("computer.ts")}";
  import { createBridge } from "${moduleAt("network.ts")}";
  createBridge();
  const machine = new Computer("/run/tmp/stray").powerOn("stray", "echo up; sleep 600");
  await machine.until(() => machine.stdout.includes("up"));
  console.log("up");`;

const isolated = (...command: string[]) => new Child(process.execPath, [moduleAt("isolate.ts"), ...command]);

const surroundings = () => ({
  mounts: readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .filter((line) => !line.includes("/run/netns")),
  processes: execFileSync("ps", ["-e", "-o", "args"], { encoding: "utf8" }).match(/^.*\/run\/tmp\/stray.*$/gm),
  hasFiles: existsSync("/run/tmp/stray"),
});

test.for(["SIGINT", "SIGKILL"] as const)(
  "after %s, no process, mount, file or cgroup of a run is left",
  async (signal) => {
    const before = surroundings();
    const run = isolated(process.execPath, "--input-type=module", "--eval", RUN_A_MACHINE);
    await run.until(() => run.stdout.includes("up"));
    const cgroups = childCgroups(`lastcall-lab-${run.process.pid}`);
    expect(cgroups.filter(existsSync)).toEqual(cgroups);
    expect(surroundings()).not.toEqual(before);

    await run.stop(signal);

    await until(() => !cgroups.some(existsSync));
    expect(surroundings()).toEqual(before);
  },
);

test("a run starts with no network interface but loopback", async () => {
  const { stdout } = await isolated("cat", "/proc/net/dev").exited;

  expect(stdout.match(/^ *\w+:/gm).map((name) => name.trim())).toEqual(["lo:"]);
});

test("without root, it says so and runs nothing", async () => {
  const outcome = await new Child("unshare", ["--user", process.execPath, moduleAt("isolate.ts"), "true"]).exited;

  expect(outcome).toMatchObject({ code: 2, stderr: expect.stringContaining("they need root") });
});
