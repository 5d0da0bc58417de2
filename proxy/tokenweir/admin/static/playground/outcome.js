// What the proxy would do with the paste on one model: its dry run, in words.

import { Card, Facts, Failure, Loading, Tag } from "../components.js";
import { count, exactUsd, plural, TRIM_REASONS } from "../format.js";
import { html, useState } from "../ui.js";
import { useAnswer } from "./answer.js";
import { about } from "./wording.js";

const FIRST_RUNS = 12;
const PARTS = { system: "System", tools: "Tools", messages: "Messages", media: "Media" };
const LIMIT_SOURCES = { max_input_tokens: "set by max_input_tokens", model: "set by the model, with room left for an answer" };
const CAP_SOURCES = { budget: "what the budget can pay for", max_output_tokens: "the team's max_output_tokens", model: "what the model has room for" };

export function Outcome({ answer, result, text, question }) {
  const { plan } = result;
  const hint = html`<bdi>${result.model}</bdi>${answer.kind === "text" && ", if this is sent as one message"}`;
  return html`<${Card} id="outcome" title="What the proxy would do" hint=${hint}>
    <div class="stack">
      ${answer.mode === "observe" && html`<p class="banner">This team only observes, so its request goes on unchanged. What follows is what enforcing would do.</p>`}
      ${result.problem && html`<p class="banner bad">${result.problem} A call to this name would get the rough estimate below.</p>`}
      <p class="verdict"><strong>${verdict(result)}</strong> ${plan.message}</p>
      <div class="columns">
        <${Facts} facts=${factsOf(result, question)} />
        <${Parts} breakdown=${plan.breakdown} />
      </div>
      ${result.runs.length > 0 && html`<${Runs} runs=${result.runs} />`}
      ${plan.action !== "refuse" && answer.kind === "request" && html`<${Forwarded} text=${text} question=${question} model=${result.model} />`}
    </div>
  <//>`;
}

function verdict({ plan, would, cap_source: capSource, requested_cap: requestedCap }) {
  if (plan.action === "refuse") return "It would be refused.";
  if (would && would !== "lower_output_cap") return `It would be refused, with ${would}.`;
  const capped = would ? " A budget would lower its output cap." : capSource ? ` Its output cap would be ${requestedCap ? "lowered" : "set"} to ${count(plan.output_cap)}.` : "";
  if (plan.action === "trim") return `It would be trimmed to ${plural(plan.forwarded_input_tokens, "token")}.${capped}`;
  return (plan.input_limit === null ? "No input limit is known, so it would be sent as it is." : "Nothing would be dropped.") + capped;
}

function factsOf(result, question) {
  const { plan, hidden_input: hidden } = result;
  const isSent = plan.action !== "refuse";
  const figure = (value, aside) => html`${value}${aside && html`<span class="quiet">, ${aside}</span>`}`;
  const isOwnLimit = result.limit_source === "max_input_tokens" && question.max_input_tokens;
  const margin = plan.margin_tokens > 0 && `with a safety margin of ${count(plan.margin_tokens)}`;
  return [
    ["Input", figure(about(!plan.exact) + plural(plan.input_tokens, "token"), margin)],
    ["Not counted", hidden.length > 0 && `What the provider adds for ${hidden.join(", ")}`],
    ["Input limit", plan.input_limit === null ? "Not known" : figure(count(plan.input_limit), isOwnLimit ? "as set above" : LIMIT_SOURCES[result.limit_source])],
    ["Forwarded", plan.action === "trim" && figure(about(!plan.exact) + plural(plan.forwarded_input_tokens, "token"), `${count(plan.input_tokens - plan.forwarded_input_tokens)} fewer`)],
    ["Output cap", isSent && outputCap(result, figure)],
    ["Upstream", isSent && !result.is_tokenizer && (plan.upstream ?? "None is configured for this API")],
    ["Worst case", isSent && plan.max_cost_usd && figure(exactUsd(plan.max_cost_usd), "with the longest answer")],
    ["Refusal", plan.reason && html`<code>${plan.reason}</code>`],
  ];
}

function outputCap({ plan, cap_source: source, requested_cap: requested }, figure) {
  if (!source) return requested ? figure(count(requested), "as requested") : requested !== 0 && "None";
  return figure(count(plan.output_cap), `${requested ? `lowered from ${count(requested)} to` : "set to"} ${CAP_SOURCES[source]}`);
}

function Parts({ breakdown }) {
  const parts = Object.keys(PARTS).map((part, at) => ({ part, at, tokens: breakdown[part] })).filter(({ tokens }) => tokens);
  if (parts.length < 2) return null;
  return html`<div class="parts">
    <h3 class="label">What it is made of, in tokens</h3>
    <div class="strip" aria-hidden="true">${parts.map(({ at, tokens }) => html`<span class="part-${at}" style=${{ flexGrow: tokens }} />`)}</div>
    <ul>${parts.map(({ part, at, tokens }) => html`<li class="part-${at}">${PARTS[part]} <strong>${count(tokens)}</strong></li>`)}</ul>
  </div>`;
}

function Runs({ runs }) {
  const [showsAll, setShowsAll] = useState(false);
  const toneOf = ({ fate }) => (fate === "kept" ? "ok" : "near");
  const row = (run) =>
    html`<li>
      <span>${run.first === run.last ? `Message ${run.first}` : `Messages ${run.first}–${run.last}`}</span>
      <span><${Tag} tone=${toneOf(run)}>${TRIM_REASONS[run.fate] ?? run.fate}<//></span>
      <span class="preview quiet">${run.role}: <bdi>${run.preview}</bdi></span>
      <span class="quiet">${plural(run.tokens, "token")}</span>
    </li>`;
  return html`<div class="fates">
    <h3 class="label">What becomes of each message, at its size before trimming</h3>
    <div class="strip" aria-hidden="true">${runs.map((run) => html`<span class=${toneOf(run)} style=${{ flexGrow: run.tokens }} />`)}</div>
    <ol class="runs">${(showsAll ? runs : runs.slice(0, FIRST_RUNS)).map(row)}</ol>
    ${runs.length > FIRST_RUNS &&
    html`<button type="button" class="small" onClick=${() => setShowsAll(!showsAll)}>${showsAll ? "Show fewer" : `Show all ${count(runs.length)} rows`}</button>`}
  </div>`;
}

/** It can be as large as the paste, so it is fetched only when it is opened. */
function Forwarded({ text, question, model }) {
  const [isOpen, setIsOpen] = useState(false);
  const { data, error, isStale, retry } = useAnswer(isOpen ? text : "", { ...question, models: [model], with_named_model: false, with_request: true });
  const request = !isStale && data?.models[0].request;
  return html`<details class="forwarded" onToggle=${(event) => setIsOpen(event.target.open)}>
    <summary>The request as it would be forwarded</summary>
    ${error
      ? html`<${Failure} title="It could not be loaded" error=${error} retry=${retry} />`
      : request
        ? html`<pre tabindex="0">${JSON.stringify(JSON.parse(request), null, 2)}</pre>`
        : isOpen && html`<${Loading} />`}
  </details>`;
}
