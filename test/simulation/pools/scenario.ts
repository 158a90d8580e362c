/** The ordinary random scenarios, in a cluster that also has a control plane in ASGs and a pool that is able late. */
import * as fc from "fast-check";
import type { GroupOptions } from "../../lab/aws/cloud.ts";
import { DRAIN } from "../fixture.ts";
import { OUR_TAGS, type Scenario, scenarios } from "../scenario.ts";
import type { App } from "../world/app.ts";
import { SECOND } from "../world/clock.ts";
import { CONTROL_PLANE, etcd, NEEDS_GPU, type Pool } from "../world/pools.ts";

/** The nodes that are added in the end, to mend a lack of room, have it too. */
const SPECIAL = { "example.com/special": "true" };

const groupOf = (name: string, desired: number): GroupOptions => ({ name, desired, tags: OUR_TAGS, hooks: [DRAIN] });

export const poolScenarios: fc.Arbitrary<Scenario> = fc
  .record({
    scenario: scenarios,
    sizes: fc.constantFrom([1, 1, 1], [3], [1], []),
    role: fc.constantFrom(CONTROL_PLANE, "node-role.kubernetes.io/etcd"),
    etcdMs: fc.constantFrom(10 * SECOND, 100 * SECOND),
    late: fc.constantFrom<Pool["late"]>("gpu", "readiness", "csi"),
    lateMs: fc.constantFrom(10 * SECOND, 50 * SECOND),
  })
  .map(({ scenario, sizes, role, etcdMs, late, lateMs }) => {
    const { setup } = scenario;
    const members = sizes.map((desired, index) => groupOf(`control-${index}`, desired));
    const model: App = { name: "model", replicas: 2, nodeSelector: SPECIAL };
    return {
      ...scenario,
      setup: {
        ...setup,
        groups: [...setup.groups, ...members, groupOf("special", 2)],
        apps: [...setup.apps, late === "gpu" ? { ...model, ...NEEDS_GPU } : model],
        nodeLabels: ({ groupName }) => (groupName === "special" || groupName === "spare" ? SPECIAL : {}),
        systemApps: [etcd(etcdMs)],
        pools: {
          ...Object.fromEntries(members.map(({ name }) => [name, { role }])),
          special: { late, lateMs },
          spare: { late },
        },
      },
    };
  });
