export { build as setup } from "../../lab/controller.ts";
