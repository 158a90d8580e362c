import { expect, test } from "vitest";
import { parseTargets } from "../../src/commands/cli/grow-flags.ts";

test.for([
  [["a=5", "b=1,000"], { a: 5, b: 1000 }],
  [["a=5,b=6"], { a: 5, b: 6 }],
  [["a=5,", "b=6"], { a: 5, b: 6 }],
  [["a=5 b=6"], { a: 5, b: 6 }],
  [["a", "=", "5"], { a: 5 }],
  [["a=5", "a=5"], { a: 5 }],
  [["my workers=5"], { "my workers": 5 }],
  [["a=5,123b=6"], { a: 5, "123b": 6 }],
])("%j is understood", ([operands, sizes]) => {
  expect(Object.fromEntries(parseTargets(operands))).toEqual(sizes);
});

test.for([
  [["a"], "expected a name and a size"],
  [["a=-1"], "expected a name and a size"],
  [["a=1.5"], "expected a name and a size"],
  [["a=1,00"], "expected a name and a size"],
  [["a=", "b=5"], "expected a name and a size"],
  [["=5"], "expected a name and a size"],
  [["a=1000000"], "at most 100000"],
  [["a=5", "A=6"], "two sizes"],
  [[" "], "give a name and a size"],
])("%j is refused", ([operands, message]) => {
  expect(() => parseTargets(operands)).toThrow(message);
});
