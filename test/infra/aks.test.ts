import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PROJECT_ROOT } from "../lab/controller.ts";
import { scratchFolder } from "../lab/support/child.ts";
import { openTofu, outputOf } from "./support/tools.ts";

/** The provider is mocked, so it never signs in. Were the mock ever lost, it would have no way to. */
const NO_SIGN_IN = { ARM_USE_CLI: "false", ARM_USE_MSI: "false", ARM_USE_OIDC: "false" };

test("the AKS module is formatted, fits the provider's schema and passes its own tests", async () => {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const tofu = await openTofu(folder.path, { HOME: folder.path, ...NO_SIGN_IN }, join(PROJECT_ROOT, "infra/aks"));

  await outputOf(tofu("fmt", "-check", "-recursive"));
  expect(await outputOf(tofu("validate"))).toContain("The configuration is valid.");
  expect(await outputOf(tofu("test"))).toContain("4 passed, 0 failed");
});
