// Talking to the server, with the token that this tab was given.

const STORED = `rota token ${location.pathname}`;
const PATIENCE_MS = 120_000;
const AT_ONCE = 5; // a browser has six connections to a server, and one is kept for the pulse
let token = "";
let onRefusal = () => {};

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** A browser may deny storage. The token then lasts until the page is reloaded. */
export function useToken(given) {
  token = given ?? token;
  try {
    if (token) sessionStorage.setItem(STORED, token);
    else token = sessionStorage.getItem(STORED) ?? "";
  } catch {}
}

export function whenRefused(listener) {
  onRefusal = listener;
}

export const askForAnotherToken = () => onRefusal("");

export function address(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `ui/data/${route}?${new URLSearchParams(given)}`;
}

export const ask = (route, query) => fetchJson(address(route, query));

/** Where the log ends. A server that cannot say so at once counts as silent. */
export const pulse = (withinMs) => request(address("position"), { withinMs });

const queued = [];
let free = AT_ONCE;

/** A refusal asks for a token, unless this is a question that `mayBeDenied`. */
export async function fetchJson(url, options) {
  if (free-- <= 0) await new Promise((resume) => queued.push(resume));
  try {
    return await request(url, options);
  } finally {
    free++;
    queued.shift()?.();
  }
}

async function request(url, { withinMs = PATIENCE_MS, mayBeDenied = false } = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response, body;
  try {
    response = await fetch(url, { headers, signal: AbortSignal.timeout(withinMs) });
    body = await response.json();
  } catch {
    const cause = response ? `answered with status ${response.status}` : "does not answer";
    throw new ApiError(`The server ${cause}.`, response?.status ?? 0);
  }
  if (response.ok) return body;
  const cause = body.error?.message ?? `the server answered with status ${response.status}`;
  const error = new ApiError(`${cause[0].toUpperCase()}${cause.slice(1)}.`, response.status);
  if (response.status === 401 || (response.status === 403 && !mayBeDenied))
    onRefusal(token ? error.message : "");
  throw error;
}
