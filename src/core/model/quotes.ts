/** Kubernetes' messages as a blocker may quote them: without the parts that change while the cause stays the same. */

const VARYING: readonly [RegExp, string][] = [
  [/^pods "[^"]*" is forbidden: /, ""],
  [/, requested: .*/, ""],
  [/\b(pods?) "[^"]*"/gi, '$1 "…"'],
  // The end of a generated pod name, after its ReplicaSet's hash.
  [/(-[b-df-hj-np-tv-z0-9]{6,10}-)[b-df-hj-np-tv-z0-9]{5}\b/g, "$1…"],
  [/\b\d{1,3}(\.\d{1,3}){3}:\d+|\[[\da-f:]+\]:\d+/g, "…"],
];

export function steadyQuote(message: string): string {
  return VARYING.reduce((text, [part, stand]) => text.replace(part, stand), message);
}

/** Every drain, and every node on its way, adds these for a while. */
const PASSING_REASON =
  /were unschedulable|untolerated taint(\(s\)| \{(lastcall\/|node\.[\w.]*kubernetes\.io\/|\S+\/lastcall-leaving))/;
const LONGEST_REASONS = 300;

/** The scheduler's reasons for turning a pod down, without its counts of nodes. */
export function schedulerReasons(message = ""): string | undefined {
  const [, counted = ""] = /nodes are available: (.*?)(\. |\.?$)/.exec(message) ?? [];
  const reasons = counted
    .split(/, (?=\d)/)
    .map((reason) => reason.replace(/^\d+ /, ""))
    .filter((reason) => !PASSING_REASON.test(reason));
  return reasons.sort().join(", ").slice(0, LONGEST_REASONS) || undefined;
}
