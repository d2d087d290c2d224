// Requests to the console. The token is kept for this tab only, and is sent only in a header.

export class Refusal extends Error {
  constructor(code, message, response) {
    super(message);
    this.code = code;
    this.retryAfter = Number(response?.headers.get("Retry-After") ?? 0);
    this.wantsKey = /"key"/.test(response?.headers.get("WWW-Authenticate") ?? "");
  }
}

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  set: value => sessionStorage.setItem("token", value),
};

export const withoutBlanks = values => Object.entries(values).filter(([, value]) => value !== undefined && value !== "");

// With no token the header is left to a login proxy. Paths are relative, so that a proxy may add a prefix.
export async function get(path, parameters = {}, signal = undefined) {
  const query = new URLSearchParams(withoutBlanks(parameters)).toString();
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let response, body;
  try {
    response = await fetch(path + (query && `?${query}`), { headers, signal });
    body = await response.json();
  } catch {
    signal?.throwIfAborted();
    throw new Refusal(response && !response.ok ? response.status : 0, "the console cannot be reached");
  }
  if (!response.ok) throw new Refusal(response.status, body.message ?? response.statusText, response);
  return body;
}

export const inNamespace = (namespace, path) => `api/v1${namespace ? `/namespaces/${encodeURIComponent(namespace)}` : ""}/${path}`;
