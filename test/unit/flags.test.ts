import { expect, test } from "vitest";
import { defaulted, optional, readFlags, required, toggle } from "../../src/commands/cli/flags.ts";
import { policyOf, RUN_FLAGS } from "../../src/commands/cli/run-flags.ts";
import { clusterName, count, duration } from "../../src/commands/cli/values.ts";
import { UsageError } from "../../src/core/model/errors.ts";
import { DEFAULT_POLICY } from "../../src/core/model/policy.ts";

const TABLE = {
  clusterName: required("NAME", clusterName, ""),
  roomTimeout: defaulted("DURATION", duration, "10m", ""),
  sharedQueue: toggle(""),
  pin: { ...optional("N", count, ""), secret: true },
} as const;
const NAMED = { clusterName: "prod" };

test("a flag wins over its variable, which wins over the default", () => {
  const environment = { LASTCALL_CLUSTER_NAME: "staging", LASTCALL_SHARED_QUEUE: "yes" };
  expect(readFlags(TABLE, NAMED, environment)).toEqual({
    clusterName: "prod",
    sharedQueue: true,
    roomTimeout: 600_000,
  });
});

test("space around a value is dropped, and a blank variable counts as unset", () => {
  const environment = { LASTCALL_CLUSTER_NAME: "prod\n", LASTCALL_ROOM_TIMEOUT: " " };
  expect(readFlags(TABLE, {}, environment)).toMatchObject({ clusterName: "prod", roomTimeout: 600_000 });
});

test.for([
  [{}, {}, "--cluster-name is required; give it, or set LASTCALL_CLUSTER_NAME"],
  [{ ...NAMED, roomTimeout: "10" }, {}, '--room-timeout "10": expected a unit, as in 10s or 10m'],
  [
    NAMED,
    { LASTCALL_SHARED_QUEUE: "sure" },
    'LASTCALL_SHARED_QUEUE "sure": expected true or false; the variable sets --shared-queue, so correct or unset it',
  ],
  [{ ...NAMED, sharedQueue: "a\u001b\nb" }, {}, '--shared-queue "a b": expected true or false'],
  [{ ...NAMED, pin: "hush" }, {}, "--pin: expected a whole number"],
  [{ clusterName: "x".repeat(5000) }, {}, "--cluster-name is longer than 4096 characters"],
] as const)(
  "a complaint names where the value came from, and is safe to print: %#",
  ([typed, environment, message]) => {
    expect(() => readFlags(TABLE, typed, environment)).toThrow(new UsageError(message));
  },
);

test("the defaults that run shows in its help are the default policy", () => {
  expect(policyOf(readFlags(RUN_FLAGS, { ...NAMED, queueUrl: "node-events" }, {}))).toEqual(DEFAULT_POLICY);
});
