import { HASH_LABEL, surgeOf } from "../drain/surge-record.ts";
import { isSkipped } from "../drain/verdict.ts";
import { type Labels, nameOf, type PodView, type ServiceView } from "../model/cluster.ts";
import { countOf, listOf } from "../model/text.ts";
import { type Finding, warning } from "./findings.ts";

export type ServicesByNamespace = ReadonlyMap<string, readonly ServiceView[]>;

const MOST_APPS_NAMED = 8;
const FIX =
  "give the serving container lifecycle: {preStop: {sleep: {seconds: 5}}}, or before Kubernetes 1.30 an exec hook " +
  "that sleeps; an app that itself keeps serving for a few seconds after SIGTERM needs none, so pass --allow no-prestop";

/** lastcall serves only metrics. CoreDNS keeps answering after SIGTERM, by the `lameduck` in its usual Corefile. */
function isKnownToNeedNone({ labels }: PodView): boolean {
  return labels["app.kubernetes.io/name"] === "lastcall" || labels["k8s-app"] === "kube-dns";
}

/** A reading of metrics that fails is simply taken again. */
function takesRequests({ reach, isScraped }: ServiceView): boolean {
  return reach === "cluster-ip" && !isScraped;
}

function stopsAtOnce(pod: PodView): boolean {
  const isServer = pod.phase !== "finished" && !pod.runsToCompletion && !pod.stopping;
  return isServer && !pod.hasPreStop && !pod.mirror && !isSkipped(pod) && !isKnownToNeedNone(pod);
}

/** Reads nothing, so that a cluster of thousands of apps costs no request for each. */
function appNameOf(pod: PodView): string {
  const { owner, namespace, labels } = pod;
  if (owner === undefined) return `pod ${nameOf(pod)}`;
  const revision = `-${labels[HASH_LABEL]}`;
  return owner.kind === "ReplicaSet" && owner.name.endsWith(revision)
    ? `Deployment ${namespace}/${owner.name.slice(0, -revision.length)}`
    : `${owner.kind} ${namespace}/${owner.name}`;
}

/** Selectors that use the same label keys are tried in one lookup, however many Services a namespace has. */
function selectedByAny(services: readonly ServiceView[]): (labels: Labels) => boolean {
  const keysOf = (selector: Labels): string[] => Object.keys(selector).sort();
  const selectors = services.map(({ selector }) => selector).filter((selector) => keysOf(selector).length > 0);
  const shapes = [...Map.groupBy(selectors, (selector) => keysOf(selector).join()).values()].map((alike) => {
    const keys = keysOf(alike[0] ?? {});
    const valuesIn = (labels: Labels): string => JSON.stringify(keys.map((key) => labels[key]));
    return { valuesIn, selected: new Set(alike.map(valuesIn)) };
  });
  return (labels) => shapes.some(({ valuesIn, selected }) => selected.has(valuesIn(labels)));
}

/** Other nodes go on routing a Service's requests to a pod for a moment after it has been told to stop. */
export function preStopFindings(pods: readonly PodView[], services: ServicesByNamespace): Finding[] {
  // A surged pod has no owner to be named by, and its copy stands for it.
  const exposed = pods.filter((pod) => stopsAtOnce(pod) && !surgeOf(pod));
  const apps = [...Map.groupBy(exposed, ({ namespace }) => namespace)].flatMap(([namespace, own]) => {
    const isServed = selectedByAny((services.get(namespace) ?? []).filter(takesRequests));
    return own.filter(({ labels }) => isServed(labels)).map(appNameOf);
  });
  // The apps with most pods come first, since only a few are named.
  const names = [...Map.groupBy(apps, (name) => name)]
    .sort(([nameA, podsA], [nameB, podsB]) => podsB.length - podsA.length || nameA.localeCompare(nameB))
    .map(([name]) => name);
  if (names.length === 0) return [];
  const text = `with no preStop hook, ${countOf(names.length, "app")} behind a Service can lose a few requests whenever a pod stops, in a drain as in a rolling update: ${listOf(names, MOST_APPS_NAMED)}`;
  const rest = names.length > MOST_APPS_NAMED ? "; --output json lists them all" : "";
  return [{ ...warning("no-prestop", text + rest, FIX), apps: names }];
}
