// Usage: isolate.ts COMMAND [ARGUMENT...]
// Runs COMMAND where real nodes may be started: in namespaces and cgroups of its own, with no route out.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { childCgroups, createCgroups, favourForCpu, inCgroups } from "./cgroups.ts";
import { DEBIAN_ROOT, whyRealNodesCannotRun } from "./host.ts";

const LONGEST_RUN = "2h";

// Cgroups are all that the host can see of a run. However this process ends, the janitor's standard input closes.
const REMOVE_CGROUPS = `read _
  for folder; do
    tries=0
    while [ -d "$folder" ] && [ $((tries += 1)) -le 100 ]; do
      find "$folder" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.2
    done
  done`;

// The scratch files are in memory, and go with the mount namespace.
const PREPARE = `
  for folder in /run /var/lib /var/log /var/tmp /dev/shm; do mount -n -t tmpfs tmpfs $folder; done
  mkdir /run/tmp
  exec "$@"`;

const reason = whyRealNodesCannotRun();
if (reason) {
  console.error(`Real nodes cannot run here: ${reason}.`);
  process.exit(2);
}

const cgroups = childCgroups(`lastcall-lab-${process.pid}`);
const janitor = spawn("sh", ["-c", REMOVE_CGROUPS, "sh", ...cgroups], {
  detached: true,
  stdio: ["pipe", "ignore", "ignore"],
});
createCgroups(cgroups);
favourForCpu(cgroups);

// When the first process of a PID namespace dies, the kernel kills all the others.
const [program, ...args] = inCgroups(cgroups, [
  ...["setpriv", "--pdeathsig=KILL"],
  ...["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"],
  ...["sh", "-ec", PREPARE, "sh", `${DEBIAN_ROOT}/usr/bin/catatonit`, "--"],
  ...["timeout", "--foreground", LONGEST_RUN, ...process.argv.slice(2)],
]);
const child = spawn(program, args, {
  stdio: "inherit",
  env: { ...process.env, TMPDIR: "/run/tmp", LAB_IS_ISOLATED: "true" },
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill("SIGKILL"));
const [code] = await once(child, "exit");
janitor.stdin.end();
await once(janitor, "exit");
process.exit(code ?? 130);
