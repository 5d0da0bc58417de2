// The words for the codes in a call's record.

const OUTCOMES = {
  ok: ["Served", "good"],
  budget_exhausted: ["Budget spent", "bad"],
  budget_busy: ["Budget busy", "near"],
  rate_limited: ["Rate limited", "near"],
  context_length_exceeded: ["Too long", "bad"],
  upstream_error: ["Provider error", "bad"],
  upstream_timeout: ["Timed out", "bad"],
  upstream_unreachable: ["Provider unreachable", "bad"],
  client_closed: ["Caller hung up", "plain"],
  invalid_key: ["Wrong key", "bad"],
  invalid_request: ["Invalid request", "bad"],
  model_not_allowed: ["Model not allowed", "bad"],
  model_not_priced: ["Model has no price", "bad"],
  route_not_allowed: ["Route not allowed", "bad"],
  not_found: ["Not found", "bad"],
  request_too_large: ["Request too large", "bad"],
  request_timeout: ["Upload timed out", "bad"],
  reply_too_large: ["Reply too large", "bad"],
  overloaded: ["Proxy overloaded", "bad"],
  store_unavailable: ["Store down", "bad"],
  issuer_unavailable: ["Sign-in down", "bad"],
  internal_error: ["Proxy error", "bad"],
  unmetered: ["Not metered", "plain"],
  dry_run: ["Dry run", "plain"],
  lapsed: ["Hold lapsed", "near"],
};

export const inWords = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");

export const OUTCOME_LABELS = Object.fromEntries(Object.entries(OUTCOMES).map(([code, [label]]) => [code, label]));

export function outcomeOf(code) {
  const [label, tone] = OUTCOMES[code] ?? [inWords(code), "plain"];
  return { label, tone };
}

/** What the `waste` filter takes: the causes of a cache miss, and a loop. */
export const WASTE_LABELS = {
  system_changed: "System text changed",
  tools_changed: "Tools changed",
  history_changed: "History rewritten",
  model_changed: "Model changed",
  upstream_changed: "Upstream changed",
  trimmed: "Trimmed afresh",
  expired: "Cache expired",
  not_marked: "No cache marks",
  unexplained: "Unexplained miss",
  loop: "Agent in a loop",
};

export const wasteLabel = (kind) => WASTE_LABELS[kind] ?? inWords(kind);

export const PROMPT_PARTS = { system: "System text", tools: "Tool definitions", messages: "Messages", media: "Media" };

/** Such as "User" or "Tag feature". */
export const dimensionLabel = (by) => (by.startsWith("tag:") ? `Tag ${by.slice(4)}` : inWords(by));
