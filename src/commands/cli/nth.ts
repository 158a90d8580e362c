/** All that lastcall knows of aws-node-termination-handler's queue-mode settings. docs/migrating-from-nth.md lists them. */

import type { Report } from "../../core/model/reports.ts";
import { NO, YES } from "../../core/model/typed.ts";
import { OUR_HOOK_NAMES } from "./common-flags.ts";
import { type Environment, flagName, variableName } from "./flags.ts";
import type { RunFlags } from "./run-flags.ts";

type FlagTexts = Partial<Record<keyof RunFlags, string>>;
type Outcome = { set?: FlagTexts; advice?: string };

interface Setting {
  isSwitch?: true;
  /** Where it is not the flag's name in upper snake case. */
  variable?: string;
  translate(value: string): Outcome;
}

const MANAGED_TAG = "aws-node-termination-handler/managed";

/** What NTH does with no setting to say so. In queue mode it acts on every rebalance recommendation that it is sent. */
const IMPLIED: FlagTexts = {
  groupTag: MANAGED_TAG,
  // kOps names NTH's hook after each instance group, and gives it no target.
  hookName: [...OUR_HOOK_NAMES, "*-NTHLifecycleHook"].join(),
  onRebalance: "replace",
  webhookFormat: "slack",
};

const isTrue = (value: string): boolean => YES.test(value);
const becomes = (key: keyof RunFlags): Setting => ({ translate: (value) => ({ set: { [key]: value } }) });
const noMeaning = (advice: string): Setting => ({ translate: () => ({ advice }) });
/** Silent when it asks for what lastcall does anyway. */
const fixedAt = (ours: boolean, advice: string): Setting => ({
  isSwitch: true,
  translate: (value) => (isTrue(value) === ours ? {} : { advice }),
});
/** NTH's chart sets these to -1 when they are off. */
const unlessOff = (translate: Setting["translate"]): Setting => ({
  translate: (value) => (Number(value) < 0 ? {} : translate(value)),
});

const checkTag: Setting = {
  isSwitch: true,
  // A word that is neither goes to the flag as it is, and is refused there.
  translate: (value) => (isTrue(value) ? {} : { set: { spotForEveryNode: NO.test(value) ? "true" : value } }),
};
const podGrace = unlessOff(() => ({ advice: "each pod gets its own terminationGracePeriodSeconds" }));
const webhookShape = noMeaning("use --webhook-format json or slack");
const clientRate = noMeaning("lastcall sets no rate limit on Kubernetes calls; use --max-draining");
/** The Kubernetes client reads the variables itself. */
const apiAddress: Setting = { ...noMeaning("set the variable of the same name, or use a kubeconfig"), variable: "" };
const metadataOnly = noMeaning("it is for metadata mode, so remove it");
const metadataMode: Setting = {
  isSwitch: true,
  translate: () => ({
    advice: "it is for metadata mode; lastcall acts on what EventBridge sends to the queue (see also --on-rebalance)",
  }),
};

export const NTH_SETTINGS: Readonly<Record<string, Setting>> = {
  "enable-sqs-termination-draining": fixedAt(true, "lastcall always reads the queue"),
  "queue-url": becomes("queueUrl"),
  // The SDK reads the variable itself, and the queue's region has to win over it.
  "aws-region": { ...becomes("region"), variable: "" },
  "aws-endpoint": becomes("endpointUrl"),
  workers: becomes("maxDraining"),
  "managed-asg-tag": becomes("groupTag"),
  "managed-tag": becomes("groupTag"),
  "check-tag-before-draining": checkTag,
  "check-asg-tag-before-draining": checkTag,
  "use-provider-id": fixedAt(true, "lastcall always finds a Node by its provider id"),
  "node-termination-grace-period": noMeaning(
    "it limited one drain attempt, but lastcall retries until the hook's global timeout; use --drain-deadline for a hard limit",
  ),
  "pod-termination-grace-period": podGrace,
  "grace-period": podGrace,
  "ignore-daemon-sets": fixedAt(
    true,
    "DaemonSet pods stay until the node is empty; see --release-delay and --daemonset-eviction",
  ),
  "delete-local-data": fixedAt(
    true,
    "pods with emptyDir are evicted, with a warning; hold one with the safe-to-evict: false annotation",
  ),
  "dry-run": { ...becomes("dryRun"), isSwitch: true },
  "cordon-only": fixedAt(false, "lastcall does drain; use --dry-run to change nothing"),
  "taint-node": fixedAt(true, "lastcall always taints, with lastcall/leaving"),
  "taint-effect": {
    translate: (value) =>
      value === "NoSchedule" ? {} : { advice: "the effect is always NoSchedule, so that PDBs are respected" },
  },
  "exclude-from-load-balancers": fixedAt(true, "a node always leaves its load balancers when its drain begins"),
  "enable-out-of-service-taint": fixedAt(false, "lastcall waits for volumes to detach instead; see --detach-timeout"),
  "complete-lifecycle-action-delay-seconds": unlessOff((value) => ({
    set: { releaseDelay: /^[\d.]+$/.test(value) ? `${value}s` : value },
  })),
  "delete-sqs-msg-if-node-not-found": fixedAt(
    true,
    "such messages are deleted; use --shared-queue to leave other consumers' messages in the queue",
  ),
  "heartbeat-interval": unlessOff(() => ({ advice: "heartbeats are always on, at a quarter of the hook's timeout" })),
  "heartbeat-until": unlessOff(() => ({ advice: "use --drain-deadline, which deletes the remaining pods in time" })),
  "sqs-msg-visibility-timeout-sec": noMeaning(
    "a message is deleted as soon as it is recorded, so nothing needs setting",
  ),
  "kube-api-qps": clientRate,
  "kube-api-burst": clientRate,
  "use-apiserver-cache": fixedAt(true, "lastcall reads from the cache, except for its last check of a node"),
  "emit-kubernetes-events": fixedAt(true, "Events are always written"),
  "kubernetes-events-extra-annotations": noMeaning("select Events by their source, lastcall"),
  "webhook-url": { translate: (value) => ({ set: { webhookUrl: value, webhookFormat: "slack" } }) },
  "webhook-proxy": noMeaning("use HTTPS_PROXY and NO_PROXY"),
  "webhook-headers": noMeaning("the body is always JSON; put credentials in --webhook-url"),
  "webhook-template": webhookShape,
  "webhook-template-file": webhookShape,
  "json-logging": { isSwitch: true, translate: (value) => ({ set: { logFormat: isTrue(value) ? "json" : "text" } }) },
  "log-level": {
    translate: (value) =>
      /^(debug|info|warn|error)$/i.test(value)
        ? { set: { logLevel: value } }
        : { advice: "use --log-level debug, info, warn or error" },
  },
  "log-format-version": noMeaning("use --log-format"),
  "enable-prometheus-server": fixedAt(true, "/metrics is always served; see --listen"),
  "prometheus-server-port": { translate: (value) => ({ set: { listen: `:${value}` } }) },
  "enable-probes-server": fixedAt(true, "/healthz and /readyz are always served; see --listen"),
  "probes-server-port": noMeaning("probes share the metrics port; see --listen"),
  "probes-server-endpoint": {
    translate: (value) => (value === "/healthz" ? {} : { advice: "use /healthz and /readyz" }),
  },
  "node-name": { translate: () => ({}) },
  "pod-name": becomes("podName"),
  "pod-namespace": { ...becomes("namespace"), variable: "NAMESPACE" },
  "kubernetes-service-host": apiAddress,
  "kubernetes-service-port": apiAddress,
  "metadata-url": { ...metadataOnly, variable: "INSTANCE_METADATA_URL" },
  "metadata-tries": metadataOnly,
  "uptime-from-file": metadataOnly,
  "enable-spot-interruption-draining": metadataMode,
  "enable-scheduled-event-draining": metadataMode,
  "enable-asg-lifecycle-draining": metadataMode,
  "enable-rebalance-monitoring": metadataMode,
  "enable-rebalance-draining": metadataMode,
};

/** lastcall has flags of the same name and meaning. */
const SHARED_FLAG = /^--(queue-url|webhook-url|log-level|pod-name|dry-run$)/;

interface Given {
  name: string;
  /** As the user wrote it, for messages. */
  source: string;
  value: string;
}

function fromEnvironment(environment: Environment): Given[] {
  return Object.entries(NTH_SETTINGS).flatMap(([name, { variable = name.replaceAll("-", "_").toUpperCase() }]) => {
    const value = environment[variable]?.trim();
    return value ? { name, source: variable, value } : [];
  });
}

/** Go's notation: one dash or two, and a switch takes a value only after `=`. */
function fromArguments(args: readonly string[]): { given: Given[]; rest: string[] } {
  const given: Given[] = [];
  const rest: string[] = [];
  for (let index = 0; index < args.length; index++) {
    const word = args[index] ?? "";
    const [, name = "", inline] = /^--?([a-z-]+)(?:=(.*))?$/s.exec(word) ?? [];
    const setting = Object.hasOwn(NTH_SETTINGS, name) && !SHARED_FLAG.test(word) ? NTH_SETTINGS[name] : undefined;
    if (setting === undefined) rest.push(word);
    else
      given.push({ name, source: `--${name}`, value: inline ?? (setting.isSwitch ? "true" : (args[++index] ?? "")) });
  }
  return { given, rest };
}

export interface Translation {
  args: string[];
  environment: Environment;
  /** By variable, the NTH setting that gave it its value, for a complaint to name. */
  sources: Environment;
  /** For the log. No value is quoted in them, since a webhook's address is a secret. */
  notes: Pick<Report, "event" | "text">[];
}

/** lastcall's own flags and variables win over anything translated. */
export function translateNth(args: readonly string[], environment: Environment): Translation {
  const { given: flags, rest } = fromArguments(args);
  const given = [...fromEnvironment(environment), ...flags];
  const isMigrating = given.some(({ name }) => name === "queue-url" || name === "enable-sqs-termination-draining");
  const translated: Record<string, string> = {};
  const sources: Record<string, string> = {};
  const notes: Translation["notes"] = [];
  const isOverridden = (key: string): boolean =>
    !!environment[variableName(key)]?.trim() || rest.some((word) => word.split("=")[0] === flagName(key));
  /** Returns the flags that it set. */
  const adopt = (set: FlagTexts, source: string): string[] => {
    const adopted = Object.entries(set).filter(([key]) => !isOverridden(key));
    for (const [key, text] of adopted) {
      translated[variableName(key)] = text;
      sources[variableName(key)] = source;
    }
    return adopted.map(([key]) => flagName(key));
  };
  if (isMigrating) {
    adopt(IMPLIED, "NTH's default");
    const implied = Object.entries(IMPLIED).map(([key, text]) => `${flagName(key)} ${text}`);
    notes.push({ event: "NthSetting", text: `NTH's settings were found, so the defaults are ${implied.join(", ")}` });
  }
  for (const { name, source, value } of given) {
    const { set = {}, advice } = NTH_SETTINGS[name]?.translate(value) ?? {};
    const adopted = adopt(set, source).join(" and ");
    const [key] = Object.keys(set);
    if (adopted && !isMigrating && !source.startsWith("-")) {
      const text = `${source} sets ${adopted}, as it does for aws-node-termination-handler; unset it if that is not meant`;
      notes.push({ event: "DoubtfulSetting", text });
    } else if (key !== undefined) {
      const text = adopted ? `${source} sets ${adopted}` : `${source} gives way to ${flagName(key)}`;
      notes.push({ event: "NthSetting", text });
    }
    if (advice !== undefined) notes.push({ event: "NthSettingIgnored", text: `${source} is ignored: ${advice}` });
  }
  return { args: rest, environment: { ...environment, ...translated }, sources, notes };
}
