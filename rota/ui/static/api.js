// Talking to the server, with the token that this tab was given.

const STORED = `rota token ${location.pathname}`;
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

export function address(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `ui/data/${route}?${new URLSearchParams(given)}`;
}

export const ask = (route, query) => fetchJson(address(route, query));

export async function fetchJson(url) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response, body;
  try {
    response = await fetch(url, { headers });
    body = await response.json();
  } catch {
    const cause = response ? `answered with status ${response.status}` : "does not answer";
    throw new ApiError(`The server ${cause}.`, response?.status ?? 0);
  }
  if (response.ok) return body;
  const cause = body.error?.message ?? `the server answered with status ${response.status}`;
  const error = new ApiError(`${cause[0].toUpperCase()}${cause.slice(1)}.`, response.status);
  if (response.status === 401 || response.status === 403) onRefusal(token ? error.message : "");
  throw error;
}
