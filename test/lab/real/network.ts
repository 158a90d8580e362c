import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { debianEnv } from "./host.ts";

/** Where machines reach the control plane and AWS. It also routes between their pods. */
export const GATEWAY = "10.50.0.1";
export const POD_RANGE = "10.60.0.0/16";

export type Port = { namespace: string; address: string; podRange: string };

function ip(commands: string[], namespace?: string) {
  const scope = namespace ? ["-netns", namespace] : [];
  execFileSync("ip", [...scope, "-batch", "-"], { input: commands.join("\n"), env: debianEnv() });
}

/** Once for each run of `isolate.ts`. */
export function createBridge() {
  if (!process.env.LAB_IS_ISOLATED || Object.keys(networkInterfaces()).length > 0)
    throw new Error("real nodes need a network of their own; use `npm run test:real` or `npm run bench:requests`");
  ip([
    "link set lo up",
    // A bridge with no address of its own would take another whenever a machine is unplugged.
    "link add name vpc address 02:00:0a:32:00:01 type bridge",
    `address add ${GATEWAY}/24 dev vpc`,
    "link set vpc up",
  ]);
  const settings = { ip_forward: 1, "conf/all/send_redirects": 0, "conf/vpc/send_redirects": 0 };
  for (const [name, value] of Object.entries(settings)) writeFileSync(`/proc/sys/net/ipv4/${name}`, `${value}`);
}

let pluggedCount = 0;

/** A new network namespace on the bridge. */
export function plugIn(): Port {
  const number = 2 + (pluggedCount++ % 250);
  const port = { namespace: `machine-${number}`, address: `10.50.0.${number}`, podRange: `10.60.${number}.0/24` };
  const { namespace, address, podRange } = port;
  ip([
    `netns add ${namespace}`,
    `link add name ${namespace} master vpc up type veth peer name eth0 netns ${namespace}`,
    `route replace ${podRange} via ${address}`,
  ]);
  const inside = ["link set lo up", `address add ${address}/24 dev eth0`, "link set eth0 up"];
  ip([...inside, `route add default via ${GATEWAY}`], namespace);
  return port;
}

/** The route stays, so that packets for the machine's pods vanish as they do after a power cut. */
export function unplug({ namespace }: Port) {
  ip([`link delete ${namespace}`, `netns delete ${namespace}`]);
}

/**
 * A connection that a power cut broke stays in conntrack for minutes, and sends the next one from its source port to the
 * dead pod.
 */
export function forgetConnections(port: Port) {
  const [program, ...args] = onNetworkOf(port, ["conntrack", "--flush"]);
  execFileSync(program, args, { env: debianEnv(), stdio: "pipe" });
}

export const onNetworkOf = ({ namespace }: Port, command: string[]) => [
  "nsenter",
  `--net=/run/netns/${namespace}`,
  ...command,
];
