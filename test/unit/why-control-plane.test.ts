import { expect, test } from "vitest";
import { lifecycleOf } from "../../src/aws/lifecycle.ts";
import { diagnose } from "../../src/core/diagnosis/diagnose.ts";
import { DEPARTURE_ANNOTATION, departureFormat } from "../../src/core/drain/record.ts";
import { DEFAULT_POLICY } from "../../src/core/model/policy.ts";
import { ID, SENT_MS as NOW_MS } from "./samples.ts";

const hookNamed = (name: string) => ({ name, transition: "terminate", timeoutMs: 300_000, capMs: 30_000_000 });
const OURS = hookNamed("lastcall-drain");
const text = "control-plane nodes leave one at a time, and n2 is not Ready";

test.for([
  ["its hook", "hook", "Terminating:Wait"],
  ["a command's request", "request", "InService"],
])(
  "why explains an empty, open control-plane node that waits under %s, and blames no other hook",
  ([, cause, state]) => {
    const progress = { phase: "scheduled", since: NOW_MS, blockers: [{ kind: "control-plane", text }] };
    const record = { v: 1, instanceId: ID, cause, marks: { cordon: false, balancerLabel: false }, progress };
    const annotations = { [DEPARTURE_ANNOTATION]: departureFormat.write(record) };
    const node = { name: "n1", instanceId: ID, ready: true, cordoned: false, taints: [], labels: {}, annotations };
    const members = [{ instance: { id: ID, groupName: "a", lifecycle: lifecycleOf(state) }, node }];
    const group = { name: "a", desired: 0, suspended: [], balancerIds: [], tags: {} };

    const entries = diagnose({
      ...{ nowMs: NOW_MS, controller: { running: true }, looseNodes: [], pendingPods: [], attachments: [] },
      ...{ pods: new Map([["n1", []]]), activities: new Map(), policy: DEFAULT_POLICY, ask: () => [] },
      groups: [{ group, members, hooks: [OURS, hookNamed("backup")], ourHooks: [OURS] }],
    });

    expect(entries).toMatchObject([{ cause: "control-plane", chain: [text], next: "kubectl get nodes -o wide" }]);
  },
);
