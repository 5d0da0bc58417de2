// What was spent in a period: its headline figures, its running total, and who spent it.

import { Bar, Empty, Notes, Stat, Table } from "../components.js";
import { compact, count, day, percent, plural, portion, roundUsd, usd } from "../format.js";
import { html } from "../ui.js";
import { filterFor, linkTo } from "./address.js";
import { Legend, Lines, Swatch } from "./charts.js";
import { Name, Panel, Steady, To, Trend, useCallsLink } from "./parts.js";
import { addDays, daysLabel, monthEnd } from "./periods.js";
import { dimensionLabel } from "./words.js";

const inputTokens = (sums) => sums.uncached_input_tokens + sums.cache_read_tokens + sums.cache_write_tokens;
const cachedShare = (sums) => sums.cache_read_tokens / (inputTokens(sums) || 1);
const wasUsed = (sums) => sums.requests || sums.unmetered_requests;

export const NoSpend = () =>
  html`<${Empty} title="No spend in this period">Calls through the proxy appear here once they are charged.<//>`;

/** `budgets` is a route's result whose `monthly` sums the monthly dollar budgets. */
export function Headlines({ summary, budgets, period, team }) {
  const calls = useCallsLink()({ team, ...period.days });
  const stats = (sums) =>
    html`<div class="stats">
      <${Stat} label="Spend" value=${usd(sums.cost_usd)} href=${calls}>
        <${Trend} now=${sums.cost_usd} before=${sums.before.cost_usd} /> against ${usd(sums.before.cost_usd)}${" "}
        on ${daysLabel(period.before)}
      <//>
      ${sums.last_month &&
      html`<${Stat} label="Heading for" value=${usd(sums.projected_usd)}>
          By ${day(monthEnd(period.days.end))}. Last month came to ${usd(sums.last_month.cost_usd)}
        <//>
        <${MonthlyBudgets} from=${budgets} projectedUsd=${sums.projected_usd} team=${team} />`}
      <${Stat} label="Calls" value=${count(sums.requests)} href=${calls}>${doubtsAbout(sums)}<//>
      ${!sums.last_month &&
      html`<${Stat} label="Input tokens" value=${compact(inputTokens(sums))} href=${calls}>
          ${count(inputTokens(sums))}, ${portion(cachedShare(sums))} from cache
        <//>
        <${Stat} label="Output tokens" value=${compact(sums.output_tokens)} href=${calls}>${count(sums.output_tokens)}<//>`}
    </div>`;
  return html`<section id="headlines" class="card" aria-label="Totals">
    <${Steady} from=${summary} what="Spend">${stats}<//>
  </section>`;
}

function doubtsAbout(sums) {
  const doubts = [
    [sums.estimated_requests, "charged by estimate"],
    [sums.unpriced_requests, "with no price"],
    [sums.unmetered_requests, "more not metered"],
  ].flatMap(([calls, text]) => (calls ? `${count(calls)} ${text}` : []));
  return doubts.join(", ") || (sums.requests ? `${portion(cachedShare(sums))} of input read from cache` : "");
}

function MonthlyBudgets({ from, projectedUsd, team }) {
  const monthly = from.data?.monthly;
  if (!monthly) {
    const why = from.error ? "Could not be loaded" : from.data ? "No monthly dollar budget is set" : "Loading…";
    return html`<${Stat} label="Monthly budget" value="–">${why}<//>`;
  }
  const { spent_usd: spent, limit_usd: limit, teams_without: without } = monthly;
  const share = Number(limit) ? spent / limit : 1;
  const willPass = !without && Number(projectedUsd) > limit;
  return html`<${Stat}
    label="Monthly budget" value=${percent(share)} href=${team ? undefined : linkTo("budgets")}
    tone=${share >= 1 ? "bad" : willPass ? "near" : ""}
  >
    ${usd(spent)} of ${roundUsd(limit)}${willPass && share < 1 && ", on course to run out"}
    ${without > 0 && `, not counting ${plural(without, "team")} with none`}
    <${Bar} share=${share} />
  <//>`;
}

/** The period's spend as it added up, beside the earlier period's, the projection and the budget. */
export function RunningTotal({ summary, budgets, period }) {
  const callsLink = useCallsLink();
  function chart(sums) {
    const earlier = sums.last_month ?? sums.before;
    if (!wasUsed(sums) && !wasUsed(earlier)) return html`<${NoSpend} />`;
    const length = sums.last_month ? Number(monthEnd(period.days.end).slice(8)) : sums.days.length;
    const days = Array.from({ length }, (_, at) => addDays(period.days.start, at));
    const today = sums.days.length - 1;
    const projected = (at) => Number(sums.cost_usd) + ((sums.projected_usd - sums.cost_usd) * (at - today)) / (length - 1 - today);
    const monthly = sums.last_month && budgets.data?.monthly;
    const series = [
      { label: period.label, color: "series-0", values: sums.running_usd, isFilled: true },
      sums.last_month && today < length - 1 &&
        { label: "Projected", color: "series-0 dashed", values: days.map((_, at) => (at < today ? null : projected(at))) },
      { label: sums.last_month ? "Last month" : daysLabel(period.before), color: "series-5", values: earlier.running_usd.slice(0, length) },
      monthly && !monthly.teams_without && { label: "Budget", color: "series-1 dashed", values: days.map(() => monthly.limit_usd) },
    ].filter(Boolean);
    return html`<${Lines}
        title="Running total" columns=${days.map(day)} series=${series} format=${usd} axisFormat=${roundUsd}
        hrefAt=${(at) => (at <= today ? callsLink({ start: days[at], end: days[at] }) : undefined)}
      />
      <${Legend} entries=${series} />`;
  }
  return html`<${Panel} id="running" title="Running total" from=${summary}>${chart}<//>`;
}

/** The answer of `console/ranking`. `hasSwatches` matches its first rows to the colours of a chart. */
export function Ranking({ of: ranking, by, period, team, isWide, hasSwatches }) {
  const callsLink = useCallsLink();
  const callsOf = ({ name }) => (name ? callsLink({ team, ...filterFor(by, name), ...period.days }) : undefined);
  function pageOf(row) {
    if (by === "team") return linkTo("team", { team: row.name, ...period.kept });
    return by === "session" && row.name ? linkTo("session", { team, session: row.name }) : callsOf(row);
  }
  const shareOf = (row) => row.cost_usd / (Number(ranking.total.cost_usd) || 1);
  const isUnknown = (row) => !Number(row.cost_usd) && row.unpriced_requests + row.unmetered_requests > 0;
  const columns = [
    isWide && { title: "#", kind: "rank", cell: (row) => count(row.rank) },
    {
      title: dimensionLabel(by),
      kind: "name",
      cell: (row) =>
        html`${hasSwatches && html`<${Swatch} color="series-${Math.min(5, row.rank - 1)}" />`}
          ${row.name ? html`<${Name} name=${row.name} href=${pageOf(row)} />` : html`<span class="quiet">Not named</span>`}`,
    },
    { title: "Share", kind: "share extra", cell: (row) => html`<div><${Bar} share=${shareOf(row)} />${portion(shareOf(row))}</div>` },
    (isWide || hasSwatches) && { title: "Calls", kind: "number extra", cell: (row) => count(row.requests) },
    isWide && { title: "Input tokens", kind: "number extra", cell: (row) => count(inputTokens(row)) },
    (isWide || hasSwatches) && { title: "From cache", kind: "number extra", cell: (row) => portion(cachedShare(row)) },
    { title: "Change", kind: "number", cell: (row) => html`<${Trend} now=${row.cost_usd} before=${row.before_usd} />` },
    {
      title: "Spend",
      kind: "number",
      cell: (row) => html`<${To} class="amount" href=${callsOf(row)}>${isUnknown(row) ? "unpriced" : usd(row.cost_usd)}<//>`,
    },
  ];
  return html`<div><${Table} columns=${columns.filter(Boolean)} rows=${ranking.rows} /><${Notes} notes=${ranking.notes} /></div>`;
}
