// All that is known of one call.

import { Card, Facts, Notes, Stat, Table, Tag } from "../components.js";
import { count, exactUsd, latency, portion, plural, TRIM_REASONS } from "../format.js";
import { Loaded, useRoute } from "../loading.js";
import { html } from "../ui.js";
import { linkTo } from "./address.js";
import { CallTags, costOf } from "./call-list.js";
import { Shares } from "./charts.js";
import { promptParts } from "./findings.js";
import { Name, PageHead, Time } from "./parts.js";
import { inWords, outcomeOf, wasteLabel } from "./words.js";

const MISS_CAUSES = {
  system_changed: "The system text differed from the last call's",
  tools_changed: "The tools differed from the last call's",
  history_changed: "Earlier messages were rewritten",
  model_changed: "The conversation changed model",
  upstream_changed: "The conversation moved to another upstream",
  trimmed: "A new trim changed the start of the prompt",
  expired: "The provider's cache had expired",
  not_marked: "The prompt had no cache mark where it was needed",
  unexplained: "The prompt began as before, yet the provider missed its cache",
};

export function CallPage({ view }) {
  const from = useRoute(`calls/${encodeURIComponent(view.id || "none")}`);
  const call = from.data;
  const about = html`<code>${view.id}</code>${call && html` · <${Time} at=${call.time} hasSeconds hasZone />`}`;
  return html`<${PageHead} title="Call" about=${about}>
      ${call?.session && html`<a class="button" href=${linkTo("session", { team: call.team, session: call.session })}>See its session</a>`}
    <//>
    <${Loaded} from=${from} what="The call">${(call) => html`<${Call} call=${call} />`}<//>`;
}

const Call = ({ call }) =>
  html`<${Figures} call=${call} />
    <div class="columns wide-first">
      <div class="stack">
        <${Card} id="story" title="What happened" actions=${html`<${CallTags} call=${call} />`}>
          <ol class="story">
            ${eventsOf(call).map(({ tone, title, text }) => html`<li class=${tone}><h3>${title}</h3><p>${text}</p></li>`)}
          </ol>
          <${Notes} notes=${call.notes} />
        <//>
        ${call.attempts && html`<${Attempts} attempts=${call.attempts} />`}
        <${Tokens} call=${call} />
      </div>
      <${Details} call=${call} />
    </div>
    <details class="card">
      <summary>The record, as in the log</summary>
      <pre>${JSON.stringify(call, null, 2)}</pre>
    </details>`;

function Figures({ call }) {
  const isBilled = call.input_tokens !== undefined;
  const charge = call.unpriced ? "The model has no price" : call.estimated ? "An estimate" : "From the provider's reply";
  const input = call.input_tokens ?? call.counted_tokens ?? call.received_tokens;
  return html`<section id="headlines" class="card stats" aria-label="Totals">
    <${Stat} label="Cost" value=${costOf(call, exactUsd)}>${isBilled ? charge : "Nothing was charged"}<//>
    <${Stat} label="Input tokens" value=${input === undefined ? "–" : count(input)}>
      ${isBilled ? `${portion(call.cache_read_tokens / (input || 1))} read from cache` : input !== undefined && "As counted"}
    <//>
    <${Stat} label="Output tokens" value=${isBilled ? count(call.output_tokens) : "–"}>
      ${call.output_cap && `The proxy capped them at ${count(call.output_cap)}`}
    <//>
    <${Stat} label="Duration" value=${latency(call.duration_ms)}>
      ${call.waited_ms && `${latency(call.waited_ms)} of it waiting for budget`}
    <//>
  </section>`;
}

/** In the order in which they happened. A call can be trimmed, charged and still fail, so none hides another. */
function eventsOf(call) {
  const failed = (call.attempts ?? []).slice(0, -1);
  return [
    call.trim_reasons && { tone: "ok", title: "Trimmed", text: trimming(call) },
    call.would && { tone: "plain", title: "Only observed", text: html`Enforcing would have acted on this call: <code>${call.would}</code>.` },
    ...failed.map(({ upstream, outcome, status }) => ({
      tone: "near",
      title: `An attempt on ${upstream} failed`,
      text: `${inWords(outcome)}${status ? `, with status ${status}` : ""}. The call was sent again.`,
    })),
    call.cache_miss && { tone: "near", title: `Cache miss: ${wasteLabel(call.cache_miss).toLowerCase()}`, text: cacheMiss(call) },
    call.looping_tool !== undefined &&
      { tone: "near", title: "In a loop", text: html`The conversation keeps making the same call of <code>${call.looping_tool}</code>.` },
    ending(call),
  ].filter(Boolean);
}

function trimming(call) {
  const whose = call.limit_source === "model" ? "the model's limit" : `the team's ${call.limit_source}`;
  const limit = call.input_limit ? `, and ${whose} is ${count(call.input_limit)}` : "";
  const arrived = call.received_tokens ? `The request had ${count(call.received_tokens)} tokens${limit}. ` : "";
  const messages = call.trimmed_messages ? ` and ${plural(call.trimmed_messages, "message")}` : "";
  const steps = call.trim_reasons.map((reason) => TRIM_REASONS[reason] ?? reason).join(", ");
  return `${arrived}Trimming removed ${plural(call.trimmed_tokens, "token")}${messages}: ${steps}.`;
}

function cacheMiss({ cache_miss: cause, cache_miss_place: place, cache_miss_tokens: tokens, cache_miss_usd: lost }) {
  const cost = lost ? `, which cost ${exactUsd(lost)} more` : "";
  return `${MISS_CAUSES[cause] ?? inWords(cause)}${place ? ` (${place})` : ""}. ${count(tokens)} tokens were paid for again${cost}.`;
}

function ending(call) {
  const { label, tone } = outcomeOf(call.outcome);
  const charge = call.cost_usd ? `It was charged ${exactUsd(call.cost_usd)}${call.estimated ? ", by estimate" : ""}.` : "";
  if (!call.attempts && call.message) return { tone, title: `Refused: ${label.toLowerCase()}`, text: call.message };
  const answer = call.status && `The caller got status ${call.status}.`;
  const title = call.outcome === "ok" && call.upstream ? `Served by ${call.upstream}` : label;
  return { tone, title, text: [call.message, answer, charge].filter(Boolean).join(" ") };
}

function Attempts({ attempts }) {
  const columns = [
    { title: "Upstream", kind: "name", cell: ({ upstream }) => html`<bdi>${upstream}</bdi>` },
    { title: "Model", kind: "extra", cell: ({ model }) => html`<bdi>${model}</bdi>` },
    { title: "Outcome", cell: ({ outcome }) => html`<${Tag} tone=${outcome === "ok" ? "good" : "bad"}>${outcome === "ok" ? "Served" : inWords(outcome)}<//>` },
    { title: "Status", kind: "number extra", cell: ({ status }) => status ?? "–" },
    { title: "Time", kind: "number", cell: (attempt) => latency(attempt.duration_ms) },
    { title: "Cost", kind: "number", cell: (attempt) => costOf(attempt, exactUsd) },
  ];
  return html`<${Card} id="attempts" title="Attempts"><${Table} columns=${columns} rows=${attempts} /><//>`;
}

function Tokens({ call }) {
  const { input_tokens: input, cache_read_tokens: read, cache_write_tokens: written } = call;
  const billed = [
    { label: "Read from cache", tokens: read },
    { label: "Written to cache", tokens: written },
    { label: "Other input", tokens: input - read - written },
    { label: "Output", tokens: call.output_tokens },
  ];
  const groups = [
    ["The prompt, as counted", promptParts(call.breakdown ?? {})],
    [call.estimated ? "As estimated" : "As billed", billed],
  ].filter(([, parts]) => parts.some(({ tokens }) => tokens));
  return (
    groups.length > 0 &&
    html`<${Card} id="tokens" title="Tokens">
      <div class="split">
        ${groups.map(([title, parts]) => html`<div class="stack"><h3 class="label">${title}</h3><${Shares} parts=${parts} /></div>`)}
      </div>
    <//>`
  );
}

function Details({ call }) {
  const { team } = call;
  const filter = (name, value) => value && html`<${Name} name=${value} href=${linkTo("calls", { team, [name]: value })} />`;
  const tags = Object.entries(call.tags ?? {}).map(([name, value]) => html`<p>${filter("tag", `${name}=${value}`)}</p>`);
  const code = (text) => text && html`<code>${text}</code>`;
  const facts = [
    ["Team", team && html`<${Name} name=${team} href=${linkTo("team", { team })} />`],
    ["Organization", call.organization],
    ["Key", filter("key", call.key_name)],
    ["User", filter("user", call.user)],
    ["Session", call.session && html`<${Name} name=${call.session} href=${linkTo("session", { team, session: call.session })} />`],
    ["Tags", tags.length > 0 && tags],
    ["Model", filter("model", call.model)],
    ["Route", call.route],
    ["Streamed", call.stream && "Yes"],
    ["Outcome", code(call.outcome)],
    ["Input limit", call.input_limit && count(call.input_limit)],
    ["Tokenizer", call.tokenizer],
    ["Cache marks added", call.cache_marks],
    ...Object.entries(call.units ?? {}).map(([unit, amount]) => [inWords(unit), count(amount)]),
    ["Batch", code(call.batch_id)],
    ["Batch items", call.batch_items],
    ["Provider's id", code(call.provider_request_id)],
    ["Trace", code(call.trace_id)],
  ];
  return html`<${Card} id="details" title="Details"><${Facts} facts=${facts} /><//>`;
}
