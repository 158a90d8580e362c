/** A command does not take what it cannot read for nothing. */

import { expect, test } from "vitest";
import { WAIT_FLAGS } from "../../../src/commands/cli/operator-flags.ts";
import { runWait } from "../../../src/commands/wait.ts";
import { OUR_TAGS } from "../scenario.ts";
import { MINUTE } from "../world/clock.ts";
import { group, rolloutFixture } from "./fixture.ts";
import { aborting, Operator, pass, refresh, rotate, run } from "./operator.ts";

const ROTATE = rotate({ group: "blue" });
const tagged = (tags: object) => rolloutFixture([group("blue", { tags: { ...OUR_TAGS, ...tags } })]);

test.for([
  ["rotate", ROTATE],
  ["rotate --abort", aborting(ROTATE)],
  ["refresh", refresh(["blue"], { version: "2" })],
] as const)(
  "%s leaves a rollout's tag that it cannot read as it is, and says how to remove it",
  async ([, command]) => {
    const text = '{"v":1,"kind":"rotate","id":"a","at":1,"stage":"later","max":{"was":3,"set":4}}';
    const world = await tagged({ "lastcall/rollout": text });

    const operator = new Operator(world, command);

    expect(await operator.ended()).toMatchObject({
      result: "error",
      reason: expect.stringMatching(/stage.*delete-tags/),
    });
    expect(operator.writes).toEqual([]);
  },
);

test("a command does not start in a window that it cannot read, unless it is allowed to", async () => {
  const world = await tagged({ "lastcall/window": "at night" });

  expect(await run(world, ROTATE)).toMatchObject({
    result: "blocked",
    findings: expect.arrayContaining([expect.objectContaining({ code: "outside-window" })]),
  });
  expect(await run(world, rotate({ group: "blue", allow: "outside-window" }))).toMatchObject({ result: "done" });
});

test("a rotation is not done while an old node's request cannot be read, and can be undone", async () => {
  const world = await tagged({});
  const operator = new Operator(world, ROTATE);
  await pass(world, 5 * MINUTE, () => world.instances().length > 3);
  const { uid, name, annotations } = world.api.nodeOf(world.firstIds[2]);

  world.api.nodes.update(uid, { annotations: { ...annotations, "lastcall/request": '{"v":2}' } });

  expect(await operator.ended()).toMatchObject({ result: "halted", reason: expect.stringContaining(name) });
  expect(await run(world, aborting(ROTATE))).toMatchObject({ result: "done" });
  expect(await run(world, ROTATE)).toMatchObject({ result: "done" });
});

test.for([
  ["lastcall/rollout", "halted"],
  ["lastcall/max-age", "done"],
])("with a tag %s that cannot be read, wait ends as %s", async ([key, result]) => {
  const start = (flags, session, terminal) => runWait(["blue"], flags, session, terminal);

  expect(await run(await tagged({ [key]: "{" }), { start, table: WAIT_FLAGS, typed: {} })).toMatchObject({ result });
});
