// Requests to the proxy. When it wants a token or a key, they ask for one and try again.

import { askForSecret, forgetSecret, secret } from "./sign-in.js";

const TIMEOUT_MS = 90_000;

/** Whether this is a team's own console on the proxy port, which only reads. */
export const isTeamView = document.documentElement.dataset.audience === "team";

let signingIn = null;

/** The JSON that a route answers, or an Error whose message suits the page. */
export async function call(route, { query = {}, ...options } = {}) {
  const url = `${isTeamView ? "" : "admin/"}${route}?${queryString(query)}`;
  for (;;) {
    await signingIn;
    const presented = secret();
    const reply = await send(url, presented, options);
    if (reply.status !== 401) return read(reply);
    if (presented === secret() && !signingIn) {
      forgetSecret();
      signingIn = askForSecret(isTeamView, Boolean(presented)).then(() => (signingIn = null));
    }
  }
}

/** Wraps `call` so that each use cancels the one before, which then resolves to null. */
export function latestOnly() {
  let controller;
  const latest = async (route, options) => {
    latest.cancel();
    const { signal } = (controller = new AbortController());
    try {
      const answer = await call(route, { ...options, signal });
      return signal.aborted ? null : answer;
    } catch (error) {
      if (signal.aborted) return null;
      throw error;
    }
  };
  latest.cancel = () => controller?.abort();
  return latest;
}

/** Empty values are left out, and an array repeats its name. */
export const queryString = (values) =>
  new URLSearchParams(
    Object.entries(values).flatMap(([name, value]) => [value].flat().filter(Boolean).map((each) => [name, each])),
  ).toString();

async function send(url, presented, { body, method = body ? "POST" : "GET", signal, timeoutMs = TIMEOUT_MS }) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  // A header is bytes, and the server compares UTF-8.
  if (presented) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(presented))}`;
  try {
    return await fetch(url, {
      method,
      headers,
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), signal].filter(Boolean)),
    });
  } catch (cause) {
    throw new Error("The proxy does not answer.", { cause });
  }
}

async function read(reply) {
  const answer = reply.status === 204 ? {} : await reply.json().catch(() => null);
  if (reply.ok && answer) return answer;
  const message = answer?.error?.message ?? `The proxy's answer could not be read (status ${reply.status}).`;
  throw Object.assign(new Error(message), { code: answer?.error?.code });
}
