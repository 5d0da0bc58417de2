// The cells of a list of calls.

import { Tag } from "../components.js";
import { callUsd, count } from "../format.js";
import { html } from "../ui.js";
import { linkTo } from "./address.js";
import { Time } from "./parts.js";
import { outcomeOf } from "./words.js";

export const callLink = (call) => linkTo("call", { id: call.request_id });

export const costOf = (call, format = callUsd) => (call.unpriced ? "unpriced" : call.cost_usd ? format(call.cost_usd) : "–");

const hasFailedOver = ({ attempts = [] }) => new Set(attempts.map(({ upstream }) => upstream)).size > 1;

/** How a call ended, and all else that befell it. */
export function CallTags({ call }) {
  const tags = [
    outcomeOf(call.outcome),
    call.trimmed_tokens !== undefined && { label: "Trimmed", tone: "ok" },
    call.retried && { label: hasFailedOver(call) ? "Failed over" : "Retried", tone: "near" },
    call.cache_miss && { label: "Cache miss", tone: "near" },
    call.looping_tool !== undefined && { label: "Loop", tone: "near" },
    call.would && { label: call.would === "trim" ? "Would trim" : "Would act", tone: "plain" },
  ];
  return html`<span class="tags">${tags.filter(Boolean).map(({ label, tone }) => html`<${Tag} tone=${tone}>${label}<//>`)}</span>`;
}

const tokensOf = (tokens) => (tokens === undefined ? "–" : count(tokens));

export const CALL_COLUMNS = {
  time: { title: "Time", kind: "when", cell: (call) => html`<a href=${callLink(call)}><${Time} at=${call.time} hasSeconds /></a>` },
  outcome: {
    title: "Outcome",
    kind: "outcome",
    cell: (call) => html`<${CallTags} call=${call} />${call.message && html`<p class="quiet why">${call.message}</p>`}`,
  },
  input: { title: "Input", kind: "number extra input", cell: (call) => tokensOf(call.input_tokens) },
  cached: { title: "From cache", kind: "number extra", cell: (call) => tokensOf(call.cache_read_tokens) },
  output: { title: "Output", kind: "number extra", cell: (call) => tokensOf(call.output_tokens) },
  cost: { title: "Cost", kind: "number cost", cell: (call) => html`<span class="amount">${costOf(call)}</span>` },
};
