import { ComputeManagementClient } from "@azure/arm-compute";
import { ContainerServiceClient } from "@azure/arm-containerservice";
import { DefaultAzureCredential } from "@azure/identity";
import { ApiError, type FailureKind, messageOf } from "../core/model/errors.ts";
import { MINUTE_MS } from "../core/model/time.ts";

/** Room for the SDK to sit out a few Retry-After answers. */
const CALL_TIMEOUT_MS = 5 * MINUTE_MS;

export interface CallOptions {
  abortSignal: AbortSignal;
}

interface RestError extends Error {
  statusCode?: number;
  code?: string;
}

/** For an endpoint without TLS. No token is fetched for it, so the machine's own identity is never even looked for. */
const NO_CREDENTIAL = { getToken: async (): Promise<null> => null };

function kindOf({ statusCode: status, name, message, code = "" }: RestError): FailureKind {
  if (status === 401 || status === 403 || /Credential|Authentication/.test(name)) return "denied";
  if (status === 429) return "throttled";
  // Another operation is under way, or the pool changed under us. A quota refusal is a 409 too, but will not pass.
  if (status === 412 || (status === 409 && !/quota/i.test(code + message))) return "unavailable";
  if (status === undefined) return "unreachable";
  return status < 500 ? "rejected" : "unavailable";
}

/** The two Resource Manager clients, and how their failures are told. */
export class AzureClients {
  readonly compute: ComputeManagementClient;
  readonly containers: ContainerServiceClient;
  #wasThrottled = false;

  constructor(subscriptionId: string, endpoint: URL | undefined) {
    const isPlain = endpoint?.protocol === "http:";
    const options = endpoint && {
      endpoint: endpoint.origin,
      allowInsecureConnection: isPlain,
      credentials: { scopes: [`${endpoint.origin}/.default`] },
    };
    const credential = isPlain ? NO_CREDENTIAL : new DefaultAzureCredential();
    this.compute = new ComputeManagementClient(credential, subscriptionId, options);
    this.containers = new ContainerServiceClient(credential, subscriptionId, options);
    for (const { pipeline } of [this.compute, this.containers]) {
      if (isPlain) pipeline.removePolicy({ name: "bearerTokenAuthenticationPolicy" });
      pipeline.addPolicy(
        {
          name: "noteThrottling",
          sendRequest: async (request, next) => {
            const response = await next(request);
            this.#wasThrottled ||= response.status === 429;
            return response;
          },
        },
        { afterPhase: "Retry" },
      );
    }
  }

  /** Since this was last asked. */
  takeThrottled(): boolean {
    const wasThrottled = this.#wasThrottled;
    this.#wasThrottled = false;
    return wasThrottled;
  }

  async call<Reply>(action: string, send: (options: CallOptions) => Promise<Reply>): Promise<Reply> {
    try {
      return await send({ abortSignal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
    } catch (error) {
      const rest = error as RestError;
      const failure = { service: "azure", action, kind: kindOf(rest), code: rest.code ?? rest.name } as const;
      throw new ApiError(failure, messageOf(error).split("\n")[0] ?? "", { cause: error });
    }
  }
}
