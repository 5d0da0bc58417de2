// Charts of figures by day or by turn. A pointer, a finger or the arrow keys pick a column to read.

import { widthOf } from "../components.js";
import { count, portion } from "../format.js";
import { html, useState } from "../ui.js";

const GRID_STEPS = 4;
const AXIS_LABELS = 6;
const HEIGHT = 100; // of the drawing, in which each column is 1 wide

export const Swatch = ({ color }) => html`<i class="swatch ${color}" />`;

export const Legend = ({ entries }) =>
  html`<ul class="legend">
    ${entries.map(({ color, label }) => html`<li><${Swatch} color=${color} /><bdi>${label}</bdi></li>`)}
  </ul>`;

/** The least round step that puts the highest figure under the top line. */
function gridStep(highest) {
  const least = (highest || 1) / GRID_STEPS;
  const magnitude = 10 ** Math.floor(Math.log10(least));
  return magnitude * [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((step) => step * magnitude >= least * 0.9999);
}

/**
 * The axes, and the reading of one column. Each of `series` has a `label`, a `color` and `values`.
 * `children(y)` draws the marks, where `y` gives a figure's place.
 */
function Plot({ title, columns, series, highest, format, axisFormat = format, hrefAt, children }) {
  const [picked, pick] = useState(null);
  const step = gridStep(highest);
  const labelEvery = Math.ceil(columns.length / AXIS_LABELS);
  const within = (at) => Math.max(0, Math.min(columns.length - 1, at));
  const at = picked === null ? null : within(picked);
  const href = at === null ? undefined : hrefAt(at);

  function point(event) {
    if (event.target.closest("a")) return;
    const { left, width } = event.currentTarget.getBoundingClientRect();
    pick(Math.floor(((event.clientX - left) / width) * columns.length));
  }
  function press(event) {
    const last = columns.length - 1;
    const next = { ArrowLeft: (at ?? last + 1) - 1, ArrowRight: (at ?? -1) + 1, Home: 0, End: last, Escape: null }[event.key];
    if (event.key === "Enter" && href) location.assign(href);
    if (next === undefined) return;
    event.preventDefault();
    pick(next);
  }
  const middleOf = (column) => `${((column + 0.5) / columns.length) * 100}%`;
  return html`<div class="chart">
    <div class="levels" aria-hidden="true">
      ${Array.from({ length: GRID_STEPS + 1 }, (_, level) => html`<span>${axisFormat(Number((step * level).toPrecision(6)))}</span>`)}
    </div>
    <div
      class="plot ${href ? "leads" : ""}" tabindex="0" role="application" aria-roledescription="chart"
      aria-label="${title}. The arrow keys read it."
      onPointerMove=${point} onPointerDown=${point} onKeyDown=${press}
      onPointerUp=${(event) => event.pointerType === "mouse" && !event.button && href && location.assign(href)}
      onPointerLeave=${(event) => event.pointerType === "mouse" && pick(null)}
      onBlur=${(event) => event.currentTarget.contains(event.relatedTarget) || pick(null)}
    >
      <svg viewBox="0 0 ${columns.length} ${HEIGHT}" preserveAspectRatio="none" aria-hidden="true">
        ${at !== null && html`<rect class="cursor" x=${at} width="1" height=${HEIGHT} />`}
        ${children((value) => HEIGHT * (1 - value / (step * GRID_STEPS)))}
      </svg>
      ${columns.map(
        (label, column) =>
          column % labelEvery === 0 && html`<span class="tick" aria-hidden="true" style=${{ left: middleOf(column) }}>${label}</span>`,
      )}
      <div aria-live="polite">
        ${at !== null &&
        html`<div class="reading ${at < columns.length / 2 ? "after" : "before"}" style=${{ "--at": middleOf(at) }}>
          <strong>${columns[at]}</strong>
          ${series.map(
            ({ label, color, values }) =>
              values[at] != null &&
              html`<p><${Swatch} color=${color} /><bdi>${label}</bdi><span class="number">${format(values[at])}</span></p>`,
          )}
          ${href && html`<a href=${href} tabindex="-1">Open</a>`}
        </div>`}
      </div>
    </div>
  </div>`;
}

/** Stacked columns, with the first series at the bottom. */
export function Columns({ series, ...plot }) {
  const below = (at, rank) => series.slice(0, rank).reduce((sum, { values }) => sum + Number(values[at]), 0);
  const highest = Math.max(...plot.columns.map((_, at) => below(at, series.length)));
  const width = Math.min(0.72, plot.columns.length / 12);
  const marks = (y) =>
    series.map(({ color }, rank) => {
      const boxes = plot.columns.map(
        (_, at) => `M${at + (1 - width) / 2} ${y(below(at, rank))}h${width}V${y(below(at, rank + 1))}h${-width}z`,
      );
      return html`<path class="area ${color}" d=${boxes.join("")} />`;
    });
  return html`<${Plot} series=${series} highest=${highest} ...${plot}>${marks}<//>`;
}

/** A line for each series. One that `isFilled` is shaded down to the axis. */
export function Lines({ series, ...plot }) {
  const highest = Math.max(...series.flatMap(({ values }) => values.map(Number)));
  const marks = (y) =>
    series.toReversed().map(({ color, values, isFilled }) => {
      const points = values.flatMap((value, at) => (value == null ? [] : [[at + 0.5, y(value)]]));
      const line = `M${points.join("L")}h0`; // so that one point shows as a dot
      return html`${isFilled && html`<path class="shade ${color}" d="${line}V${HEIGHT}H${points[0][0]}z" />`}
        <path class="line ${color}" d=${line} />`;
    });
  return html`<${Plot} series=${series} highest=${highest} ...${plot}>${marks}<//>`;
}

/** A whole and its parts, each with a `label` and `tokens`. */
export function Shares({ parts }) {
  const whole = parts.reduce((sum, { tokens }) => sum + tokens, 0);
  const shown = parts.map((part, rank) => ({ color: `series-${rank}`, ...part })).filter(({ tokens }) => tokens);
  return html`<div class="strip" aria-hidden="true">
      ${shown.map(({ color, tokens }) => html`<span class=${color} style=${widthOf(tokens / whole)} />`)}
    </div>
    <ul class="shares">
      ${shown.map(
        ({ label, color, tokens }) =>
          html`<li>
            <${Swatch} color=${color} /><span>${label}</span>
            <span class="number">${count(tokens)}</span><span class="number quiet">${portion(tokens / whole)}</span>
          </li>`,
      )}
    </ul>`;
}
