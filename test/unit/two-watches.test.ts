import { expect, test } from "vitest";
import { deployment, pods, unready } from "./app-views.ts";
import { planAfter, SECOND } from "./drain-views.ts";

test("a pod is not evicted as unready once its app's watch shows it Ready, since other nodes count on it", () => {
  const view = { ...deployment(2, [...pods(1), ...pods(1, {}, "x")]), pods: pods(1, unready()) };

  const { actions, holds } = planAfter(SECOND, view);

  expect(actions.filter(({ kind }) => kind === "evict")).toEqual([]);
  expect(holds).toMatchObject([{ blocker: { kind: "max-unavailable" } }]);
});
