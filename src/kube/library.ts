import { registerHooks } from "node:module";

/**
 * The client library's kubeconfig reader imports all of its generated API classes, for one method that lastcall never
 * calls. Leaving them out halves the time and the memory that every command needs to start.
 */
const WITHOUT_API_CLASSES = "data:text/javascript,export let createConfiguration, ServerConfiguration";

const hooks = registerHooks({
  resolve(specifier, context, next) {
    const isApiClasses = specifier === "./gen/index.js" && context.parentURL?.endsWith("/client-node/dist/config.js");
    return isApiClasses ? { url: WITHOUT_API_CLASSES, shortCircuit: true } : next(specifier, context);
  },
});

export const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js").finally(() => hooks.deregister());
export type KubeConfig = InstanceType<typeof KubeConfig>;
