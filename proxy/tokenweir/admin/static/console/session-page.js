// One conversation or agent run, and how its context grew turn by turn.

import { Card, Empty, Stat, Table } from "../components.js";
import { compact, count, duration, plural, usd } from "../format.js";
import { Loaded } from "../loading.js";
import { html } from "../ui.js";
import { linkTo } from "./address.js";
import { CALL_COLUMNS, callLink } from "./call-list.js";
import { Columns, Legend } from "./charts.js";
import { Name, PageHead, Pager, useReport } from "./parts.js";

const PAGE_TURNS = 25;

const uncachedTokens = (call) => (call.input_tokens ?? 0) - (call.cache_read_tokens ?? 0) - (call.cache_write_tokens ?? 0);
const CONTEXT_PARTS = [
  ["Read from cache", "series-0", (call) => call.cache_read_tokens ?? 0],
  ["Written to cache", "series-1", (call) => call.cache_write_tokens ?? 0],
  ["Other input", "series-2", uncachedTokens],
  ["Trimmed away", "series-5", (call) => call.trimmed_tokens ?? 0],
  ["Not served", "series-3", (call) => (call.input_tokens === undefined ? (call.counted_tokens ?? call.received_tokens ?? 0) : 0)],
];

export function SessionPage({ view }) {
  const { team, session } = view;
  const from = useReport("session", { team, session });
  const about = html`Session${team && html` of team <${Name} name=${team} href=${linkTo("team", { team })} />`}`;
  return html`<${PageHead} title=${session ?? "Session"} about=${about} />
    <${Loaded} from=${from} what="The session">
      ${(answer) =>
        answer.calls.length
          ? html`<${Session} of=${answer} view=${view} />`
          : html`<div class="card"><${Empty} title="No call has this session">Its calls may have expired from the history.<//></div>`}
    <//>`;
}

function Session({ of: { calls, has_earlier: hasEarlier, cost_usd: cost, cache_miss_usd: lost }, view }) {
  const last = calls.at(-1);
  const allCalls = linkTo("calls", { team: view.team, session: view.session });
  const largest = calls.reduce((a, b) => ((b.input_tokens ?? 0) > (a.input_tokens ?? 0) ? b : a));
  const having = (field) => calls.filter((call) => call[field] !== undefined).length;
  const series = CONTEXT_PARTS.map(([label, color, tokensOf]) => ({ label, color, values: calls.map(tokensOf) })).filter(
    ({ values }) => values.some(Boolean),
  );
  return html`${last.message && html`<p class="banner bad" id="ending"><a href=${callLink(last)}>The last call</a> was not served. ${last.message}</p>`}
    ${hasEarlier && html`<p class="banner">These are its latest ${count(calls.length)} calls. <a href=${allCalls}>The list of calls</a> has them all.</p>`}
    <section id="headlines" class="card stats" aria-label="Totals">
      <${Stat} label="Cost" value=${usd(cost)} href=${allCalls}>
        ${having("unpriced") ? `Without ${plural(having("unpriced"), "unpriced call")}` : `Over ${duration(Date.parse(last.time) - Date.parse(calls[0].time))}`}
      <//>
      <${Stat} label="Turns" value=${count(calls.length)} href=${allCalls}>
        ${having("looping_tool") > 0 && `${count(having("looping_tool"))} of them in a loop`}
      <//>
      <${Stat} label="Largest context" value=${count(largest.input_tokens ?? 0)} href=${callLink(largest)}>
        Tokens, at turn ${count(calls.indexOf(largest) + 1)}
      <//>
      <${Stat} label="Lost to cache misses" value=${usd(lost)}>
        ${having("cache_miss") ? `In ${plural(having("cache_miss"), "call")}` : "No call missed its cache"}
      <//>
    </section>
    <${Card} id="context" title="Context by turn" hint="Input tokens">
      <${Columns}
        title="Context by turn" columns=${calls.map((_, at) => `Turn ${at + 1}`)} series=${series}
        format=${count} axisFormat=${compact} hrefAt=${(at) => callLink(calls[at])}
      />
      <${Legend} entries=${series} />
    <//>
    <${Turns} calls=${calls} asked=${view.page} />`;
}

function Turns({ calls, asked }) {
  const pages = Math.ceil(calls.length / PAGE_TURNS);
  const page = Math.min(pages, Math.max(1, parseInt(asked) || 1));
  const columns = [
    { title: "Turn", kind: "rank", cell: (call) => count(calls.indexOf(call) + 1) },
    ...["time", "outcome", "input", "cached", "output", "cost"].map((name) => CALL_COLUMNS[name]),
  ];
  return html`<${Card} id="turns" title="Turns">
    <div class="stack">
      <div class="calls"><${Table} columns=${columns} rows=${calls.slice((page - 1) * PAGE_TURNS, page * PAGE_TURNS)} /></div>
      <${Pager} of=${{ page, pages, found: calls.length }} />
    </div>
  <//>`;
}
