import { type Contender, type ContenderName, TUNED_CONCURRENCY } from "./contender.ts";
import { lastcall } from "./lastcall.ts";
import { kubectl, nth } from "./peers.ts";

const NTH_TUNING = [`--workers=${TUNED_CONCURRENCY}`, "--kube-api-qps=1000", "--kube-api-burst=2000"];

/** NTH is missing from the roster when there is no binary. */
export function roster(nthBinary?: string): Partial<Record<ContenderName, Contender>> {
  return {
    lastcall: lastcall(),
    "lastcall-no-trial": lastcall(0),
    "lastcall-tuned": lastcall(0, ["--max-draining", String(TUNED_CONCURRENCY)]),
    kubectl: kubectl(10),
    "kubectl-tuned": kubectl(TUNED_CONCURRENCY),
    ...(nthBinary && { nth: nth(nthBinary), "nth-tuned": nth(nthBinary, NTH_TUNING) }),
  };
}
