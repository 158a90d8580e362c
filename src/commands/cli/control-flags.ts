import { AWS_FLAGS, CHANGE_FLAGS, KUBE_FLAGS, SESSION_FLAGS } from "./common-flags.ts";
import { optional, repeatable, type ValuesOf } from "./flags.ts";
import * as values from "./values.ts";

/** The controls need a kubeconfig, and nothing of AWS. */
const CLUSTER_FLAGS = {
  output: SESSION_FLAGS.output,
  clusterName: optional("NAME", values.clusterName, "refuse to go on unless the controller serves this cluster"),
  ...KUBE_FLAGS,
  namespace: SESSION_FLAGS.namespace,
};

export const PAUSE_FLAGS = {
  for: optional(
    "DURATION",
    values.positiveDuration,
    "end the pause by itself after this long (default: until lastcall resume)",
  ),
  reason: optional("TEXT", values.reason, "why, for whoever runs lastcall status"),
  ...CHANGE_FLAGS,
  ...CLUSTER_FLAGS,
};

export const RESUME_FLAGS = {
  brake: repeatable(
    optional(
      "GROUPS",
      values.groupNames,
      "overrule the brake on these ASGs, so that their rollouts go on, and lift no pause",
    ),
  ),
  ...CHANGE_FLAGS,
  ...CLUSTER_FLAGS,
  // For a refresh that is suspended, and that no controller will resume.
  ...AWS_FLAGS,
};

export const RELEASE_FLAGS = { ...CHANGE_FLAGS, ...CLUSTER_FLAGS };

export const HISTORY_FLAGS = {
  since: optional(
    "DURATION",
    values.positiveDuration,
    "show only what ended within this long, such as 12h (default: all that is kept)",
  ),
  app: repeatable(
    optional("APPS", values.appNames, "show only what concerns these apps, each as NAME or NAMESPACE/NAME"),
  ),
  group: { ...repeatable(optional("NAMES", values.groupNames, "show only what concerns these ASGs")), short: "-g" },
  ...CLUSTER_FLAGS,
};

export type ClusterFlags = ValuesOf<typeof CLUSTER_FLAGS>;
export type PauseFlags = ValuesOf<typeof PAUSE_FLAGS>;
export type ResumeFlags = ValuesOf<typeof RESUME_FLAGS>;
export type ReleaseFlags = ValuesOf<typeof RELEASE_FLAGS>;
export type HistoryFlags = ValuesOf<typeof HISTORY_FLAGS>;
