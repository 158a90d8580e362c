import { expect, test } from "vitest";
import { annotationFindings } from "../../../src/core/checks/preflight-annotations.ts";
import { obstacleFindings } from "../../../src/core/checks/preflight-obstacles.ts";
import { DEFAULT_POLICY } from "../../../src/core/model/policy.ts";
import { inquire } from "../../../src/core/model/queries.ts";
import { slimJob } from "../../../src/kube/jobs.ts";
import { answering, HOUR, START } from "../drain-views.ts";
import { pod } from "./views.ts";

const JOB_POD = { owner: { kind: "Job", name: "report", uid: "j1" }, runsToCompletion: true };
const protectedFor = (duration: string) => ({
  annotations: { "karpenter.sh/do-not-disrupt": duration },
  startedAtMs: START - HOUR,
});

test.for<[string, object, number, string[]]>([
  ["a Job with no retry", JOB_POD, 0, ['safe-to-evict: "true"']],
  ["a Job with retries", JOB_POD, 6, []],
  ["a do-not-disrupt that still runs", protectedFor("2h"), 6, ["remove the annotation"]],
  ["one that has lapsed", protectedFor("5s"), 6, []],
])("a plan foresees the drain's hold, with a fix that fits: %s", ([, changes, backoffLimit, fixes]) => {
  const { ask } = inquire(answering({ job: slimJob({ spec: { backoffLimit } } as never) }));
  expect(obstacleFindings(pod(changes), { ask, budgets: [], policy: DEFAULT_POLICY, nowMs: START })).toMatchObject(
    fixes.map((fix) => ({ code: "held-job", fix: expect.stringContaining(fix) })),
  );
});

test("a plan names skipped pods and mistyped annotations, once for each workload", () => {
  const pods = ["skip", "skip", "skipp"].map((value, index) =>
    pod({ name: `web-${index}`, annotations: { "lastcall/drain": value } }),
  );
  expect(annotationFindings(pods).map(({ code }) => code)).toEqual(["skipped", "invalid-annotation"]);
});
