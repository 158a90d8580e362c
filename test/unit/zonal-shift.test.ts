import { expect, test } from "vitest";
import { slimActivity } from "../../src/aws/shapes.ts";
import { groupCauses } from "../../src/core/diagnosis/groups.ts";
import { member, survey } from "./rollout/views.ts";

const taints = [{ key: "eks-arc-zonal-shift/impaired-zone", effect: "NoSchedule" }];

test.for([
  [2, true],
  [0, false],
] as const)(
  "why names a zonal shift only if the refresh's newest node is in that zone (%#)",
  ([createdAtMs, isNamed]) => {
    const members = [member({}, { createdAtMs: 1 }), member({ id: "i-2" }, { zone: "b", taints, createdAtMs })];
    const group = survey(
      members,
      { suspended: ["InstanceRefresh"] },
      { suspension: { group: "blue", reason: "canary" } },
    );
    const [{ cause, chain }] = groupCauses(group, { activities: new Map() } as never);
    expect([cause, /zonal shift.* b$/.test(chain.at(-1))]).toEqual(["canary", isNamed]);
  },
);

test.for([
  ['{"Subnet ID":"subnet-0a1b","Availability Zone":"us-gov-west-1a"}', "us-gov-west-1a"],
  ["{}", undefined],
  [undefined, undefined],
])("an activity with the details %s is in %s", ([Details, zone]) => {
  expect(slimActivity({ Details } as never).zone).toBe(zone);
});
