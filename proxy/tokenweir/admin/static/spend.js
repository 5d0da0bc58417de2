// Spend by day and model: headline figures, stacked columns, and the same numbers as tables.

import { el, empty, table } from "./dom.js";
import { compact, count, day, percent, plural, roundUsd, usd } from "./format.js";

const GRID_STEPS = 4;
const DAY_LABELS = 5;

const nameOf = (series) => series.model ?? "All other models";
const inputTokens = (sums) => sums.uncached_input_tokens + sums.cache_read_tokens + sums.cache_write_tokens;
const allTokens = (sums) => inputTokens(sums) + sums.output_tokens;

export function spendPanel(spend) {
  if (!spend.total.requests) {
    return empty("No spend in this period", "Calls through the proxy appear here once they are charged.");
  }
  return [headlines(spend), el("div.spend", chart(spend), el("div", modelTable(spend), dayTable(spend)))];
}

function headlines({ total, days, timezone }) {
  const figure = (label, value, note) =>
    el("div", el("dt", label), el("dd.figure", value), el("dd.quiet", note));
  const doubts = [
    [total.estimated_requests, "charged by estimate"],
    [total.unpriced_requests, "with no price"],
    [total.unmetered_requests, "more not metered"],
  ].flatMap(([calls, text]) => (calls ? `${count(calls)} ${text}` : []));
  return el(
    "dl.headlines",
    figure(`Last ${days.length} days`, usd(total.cost_usd), `since ${day(days[0])}`),
    figure("Today", usd(total.daily_cost_usd.at(-1)), `from midnight, ${timezone}`),
    figure("Calls", count(total.requests), doubts.join(", ") || "all charged as billed"),
    figure(
      "Tokens",
      compact(allTokens(total)),
      `${percent(total.cache_read_tokens / (inputTokens(total) || 1))} of input from cache`,
    ),
  );
}

function chart({ days, models, total }) {
  const stepUsd = gridStep(Math.max(...total.daily_cost_usd.map(Number)));
  const labelEvery = Math.ceil(days.length / DAY_LABELS);
  const column = (isoDate, at) => {
    const lines = models.map((series) => `${nameOf(series)}: ${usd(series.daily_cost_usd[at])}`);
    const heightOf = (series) => ({
      height: `${(100 * series.daily_cost_usd[at]) / (stepUsd * GRID_STEPS)}%`,
    });
    return el(
      "div.column",
      { title: [`${day(isoDate)}: ${usd(total.daily_cost_usd[at])}`, ...lines].join("\n") },
      models.map((series, rank) => el(`span.series-${rank}`, { style: heightOf(series) })),
      (days.length - 1 - at) % labelEvery === 0 && el("time", day(isoDate)),
    );
  };
  const levels = Array.from({ length: GRID_STEPS + 1 }, (_, at) => Number((stepUsd * at).toPrecision(6)));
  return el(
    "div.chart",
    {
      role: "img",
      "aria-label": `Spend by model over ${plural(days.length, "day")}. The tables have the figures.`,
    },
    el(
      "div.levels",
      levels.map((level) => el("span", roundUsd(level))),
    ),
    el("div.columns", days.map(column)),
  );
}

/** The least round step that puts the tallest column under the top line. */
function gridStep(tallestUsd) {
  const least = (tallestUsd || 1) / GRID_STEPS;
  const magnitude = 10 ** Math.floor(Math.log10(least));
  return magnitude * [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((step) => step * magnitude >= least * 0.9999);
}

function modelTable({ models }) {
  const rows = models.map((series, rank) => [
    el("span.keyed", el(`i.series-${rank}`), el("bdi", nameOf(series))),
    compact(series.requests),
    compact(allTokens(series)),
    series.cost_usd === "0" && series.unpriced_requests + series.unmetered_requests
      ? "unknown"
      : usd(series.cost_usd),
  ]);
  return table(["Model", "Calls", "Tokens", "Spend"], rows);
}

function dayTable({ days, models, total }) {
  const rows = days.map((isoDate, at) => [
    day(isoDate),
    ...[total, ...models].map((each) => usd(each.daily_cost_usd[at])),
  ]);
  return el(
    "details",
    { "data-key": "days" },
    el("summary", { "data-key": "days-summary" }, "Figures for each day"),
    el(
      "div.scroller",
      { tabindex: 0, role: "group", "aria-label": "Spend for each day", "data-key": "days-table" },
      table(["Day", "Total", ...models.map(nameOf)], rows.reverse()),
    ),
  );
}
