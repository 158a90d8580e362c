import { ProxyAgent } from "proxy-agent";
import { ApiError, type CallObserver, type FailureKind, messageOf } from "../core/model/errors.ts";
import { SECOND_MS } from "../core/model/time.ts";

export interface AwsOptions {
  region?: string | undefined;
  profile?: string | undefined;
  endpointUrl?: URL | undefined;
}

export interface ClientConfig {
  region?: string;
  profile?: string;
  endpoint?: string;
  requestHandler: object;
}

const CALL_TIMEOUT_MS = 10 * SECOND_MS;

const DENIED =
  /AccessDenied|Unauthorized|AuthFailure|InvalidClientTokenId|UnrecognizedClient|Signature|ExpiredToken|InvalidIdentityToken|ProviderError/;
const THROTTLED = /Throttl|RequestLimitExceeded/;
const UNREACHABLE = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH)$/;

interface SdkError extends Error {
  code?: string;
  $metadata?: { httpStatusCode?: number };
}

function kindOf({ name, code = "", message, $metadata }: SdkError): FailureKind {
  const status = $metadata?.httpStatusCode ?? 0;
  if (THROTTLED.test(name)) return "throttled";
  if (DENIED.test(name) || status === 403) return "denied";
  if (UNREACHABLE.test(code)) return "unreachable";
  return (status >= 400 && status < 500) || /^Region (is missing|not accepted)/.test(message)
    ? "rejected"
    : "unavailable";
}

/** How every AWS client is set up, and how every call's failure is told. */
export class Account {
  readonly #options: AwsOptions;
  readonly #observe: CallObserver;
  /** Chooses by host, from HTTPS_PROXY and NO_PROXY. The SDK hands it on to the clients that fetch credentials. */
  readonly #agent = new ProxyAgent({ keepAlive: true });

  constructor(options: AwsOptions, observe: CallObserver) {
    this.#options = options;
    this.#observe = observe;
  }

  clientConfig(requestTimeoutMs: number = CALL_TIMEOUT_MS): ClientConfig {
    const { region, profile, endpointUrl } = this.#options;
    return {
      ...(region !== undefined && { region }),
      ...(profile !== undefined && { profile }),
      ...(endpointUrl !== undefined && { endpoint: endpointUrl.href }),
      requestHandler: {
        httpAgent: this.#agent,
        httpsAgent: this.#agent,
        requestTimeout: requestTimeoutMs,
        throwOnRequestTimeout: true,
        // The request timeout ends with the headers. This covers a body that stalls.
        socketTimeout: requestTimeoutMs,
      },
    };
  }

  /** `action` is the IAM action. A test holds the policies in `infra/` to the ones named here. */
  async call<Reply>(action: string, send: () => Promise<Reply>): Promise<Reply> {
    try {
      const reply = await send();
      this.succeeded(action);
      return reply;
    } catch (error) {
      throw this.failed(action, error);
    }
  }

  succeeded(action: string): void {
    this.#observe("aws", action);
  }

  failed(action: string, error: unknown): ApiError {
    const sdkError = error as SdkError;
    const code = sdkError.name === "Error" ? (sdkError.code ?? "Error") : sdkError.name;
    const failure = { service: "aws", action, kind: kindOf(sdkError), code } as const;
    this.#observe("aws", action, failure);
    return new ApiError(failure, messageOf(error).split("\n")[0] ?? code, { cause: error });
  }
}

/** Makes a client on first use: most runs never need EC2's, which is large. */
export function lazily<Value>(make: () => Promise<Value>): () => Promise<Value> {
  let made: Promise<Value> | undefined;
  return () => {
    made ??= make();
    return made;
  };
}
