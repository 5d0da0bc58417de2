// Figures for people. Sums are made on the server; floats here only draw and round.

const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const dollars = { style: "currency", currency: "USD" };
const cents = formatter(dollars);
const wholeDollars = formatter({ ...dollars, maximumFractionDigits: 0 });
const fractionOfCent = formatter({ ...dollars, maximumSignificantDigits: 3 });
const dayFormat = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric", timeZone: "UTC" });

export const count = formatter({});
export const compact = formatter({ notation: "compact", maximumFractionDigits: 1 });
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const day = (isoDate) => dayFormat.format(new Date(isoDate));

export function usd(amount) {
  const size = Math.abs(amount);
  return size > 0 && size < 0.09995 ? fractionOfCent(amount) : cents(amount);
}

export const signedUsd = (amount) => `${amount < 0 ? "−" : "+"}${usd(Math.abs(amount))}`;

const fourDecimals = formatter({ ...dollars, minimumFractionDigits: 4 });

/** The cost of one call, so that those of a list line up. */
export const callUsd = (amount) => (amount > 0 && amount < 0.0001 ? usd(amount) : fourDecimals(amount));

/** With every digit that the ledger has. */
export const exactUsd = formatter({ ...dollars, maximumFractionDigits: 9 });

export const roundUsd = (amount) => (Number.isInteger(Number(amount)) ? wholeDollars(amount) : usd(amount));

/** Rounded down, so that 100% means that nothing is left. */
export const percent = (share) =>
  share > 0 && share < 0.01 ? "<1%" : `${count(Math.floor(share * 100 + 1e-9))}%`;

/** A part of a whole, to the nearest percent. */
export const portion = (share) => (share < 0.01 || share > 0.99 ? percent(share) : `${Math.round(share * 100)}%`);

/** In its two largest units, such as "5 days 16 h". */
export function duration(milliseconds) {
  const minutes = Math.floor(Math.max(0, milliseconds) / 60_000);
  const [days, hours] = [Math.floor(minutes / 1440), Math.floor(minutes / 60) % 24];
  const parts = [days && plural(days, "day"), hours && `${hours} h`, !days && minutes % 60 && `${minutes % 60} min`];
  return parts.filter(Boolean).join(" ") || "under a minute";
}

export const latency = (milliseconds) =>
  milliseconds < 1000 ? `${count(Math.round(milliseconds))} ms` : `${count(Math.round(milliseconds / 100) / 10)} s`;

export const TRIM_REASONS = {
  old_turn: "oldest turns dropped",
  tool_exchange: "oldest tool exchanges dropped",
  result_cleared: "old results and media cleared",
  passages_cut: "less relevant passages cut",
  text_cut: "middle of a long text cut",
  thinking_invalidated: "stale thinking removed",
};
