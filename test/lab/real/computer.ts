import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Child } from "../support/child.ts";
import { childCgroups, createCgroups, inCgroups } from "./cgroups.ts";
import { DEBIAN_ROOT, debianEnv } from "./host.ts";
import { onNetworkOf, type Port, plugIn, unplug } from "./network.ts";

export const SANDBOX_IMAGE = "localhost/pause:test";

const BOOT_SCRIPT = fileURLToPath(new URL("boot.sh", import.meta.url));

const containerdConfig = (folder: string) => `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${SANDBOX_IMAGE}"
disable_apparmor = true
# Lowering a score takes CAP_SYS_RESOURCE, which a CI container may lack.
restrict_oom_score_adj = true
cni = { bin_dir = "${DEBIAN_ROOT}/usr/lib/cni", conf_dir = "${folder}/cni" }
`;

const cniConfig = ({ podRange }: Port) => ({
  cniVersion: "0.4.0",
  name: "pods",
  plugins: [{ type: "ptp", ipam: { type: "host-local", subnet: podRange, routes: [{ dst: "0.0.0.0/0" }] } }],
});

/** A set of namespaces that runs containerd, with `folder` as its disk. */
export class Computer {
  readonly port = plugIn();
  readonly folder: string;
  #init?: Child;

  constructor(folder: string) {
    this.folder = folder;
    mkdirSync(join(folder, "cni"), { recursive: true });
    this.write("cni/pods.conflist", JSON.stringify(cniConfig(this.port)));
    this.write("containerd.toml", containerdConfig(folder));
  }

  write(name: string, content: string) {
    writeFileSync(join(this.folder, name), content);
  }

  /** Runs the shell command, and everything stops when it ends. */
  powerOn(hostname: string, command: string): Child {
    const cgroups = childCgroups(basename(this.folder));
    createCgroups(cgroups);
    const namespaces = ["--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child", "--mount-proc"];
    const boot = ["unshare", ...namespaces, BOOT_SCRIPT, this.folder, hostname, command];
    const [program, ...args] = inCgroups(cgroups, onNetworkOf(this.port, boot));
    this.#init = new Child(program, args, debianEnv());
    return this.#init;
  }

  /** The cable goes first, so that no dying process gets to close a connection. */
  async cutPower() {
    unplug(this.port);
    await this.#init?.kill();
  }
}
