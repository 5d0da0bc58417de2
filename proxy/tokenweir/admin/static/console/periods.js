// The days that a page shows, and the earlier days that it compares them with. Days are ISO dates.

import { day } from "../format.js";
import { useHealth } from "../shell.js";
import { html } from "../ui.js";
import { changeView } from "./address.js";

const DAY_MS = 86_400_000;
const LABELS = {
  month: "This month",
  "last-month": "Last month",
  today: "Today",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
  "90d": "Last 90 days",
};

export const addDays = (date, days) => new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
const monthStart = (date) => `${date.slice(0, 8)}01`;
export const monthEnd = (date) => addDays(monthStart(addDays(monthStart(date), 31)), -1);
const monthBefore = (date) => {
  const end = addDays(monthStart(date), -1);
  return { start: monthStart(end), end };
};

export const daysLabel = ({ start, end }) => (start === end ? day(start) : `${day(start)} – ${day(end)}`);

function daysOf(name, today) {
  const lastMonth = monthBefore(today);
  if (name === "last-month") return [lastMonth, monthBefore(lastMonth.start)];
  if (name === "month") {
    const sameDay = lastMonth.start.slice(0, 8) + today.slice(8);
    return [
      { start: monthStart(today), end: today },
      { start: lastMonth.start, end: sameDay < lastMonth.end ? sameDay : lastMonth.end },
    ];
  }
  const length = name === "today" ? 1 : parseInt(name);
  return [today, addDays(today, -length)].map((end) => ({ start: addDays(end, 1 - length), end }));
}

/** `days` and `compared` are queries for the console's routes. `kept` carries the choice to another page. */
export function usePeriod(view) {
  const name = Object.hasOwn(LABELS, view.period) ? view.period : "month";
  const [days, before] = daysOf(name, useHealth().today);
  return {
    name,
    label: LABELS[name],
    days,
    before,
    compared: { ...days, before_start: before.start, before_end: before.end },
    kept: { period: view.period },
  };
}

export const PeriodPicker = ({ period }) =>
  html`<span class="quiet">${daysLabel(period.days)}, ${useHealth().timezone}</span>
    <select aria-label="Period" value=${period.name} onChange=${(event) => changeView({ period: event.target.value, page: null })}>
      ${Object.entries(LABELS).map(([name, label]) => html`<option value=${name}>${label}</option>`)}
    </select>`;
