// The small parts that every page is made of.

import { html, useId } from "./ui.js";

/** A titled card. `hint` stands beside the title, and `actions` at the far end. */
export function Card({ id, title, hint, actions, children }) {
  const titleId = useId();
  return html`<section id=${id} class="card" tabindex="-1" aria-labelledby=${titleId}>
    <div class="heading">
      <h2 id=${titleId}>${title}</h2>
      ${hint && html`<span class="quiet">${hint}</span>`}
      ${actions && html`<div class="end controls">${actions}</div>`}
    </div>
    ${children}
  </section>`;
}

export const Loading = () =>
  html`<div class="loading" role="status"><span class="unseen">Loading…</span><i /><i /><i /></div>`;

export const Empty = ({ title, children }) => html`<p class="empty"><strong>${title}</strong>${children}</p>`;

export const Failure = ({ title, error, retry }) =>
  html`<p class="empty failed" role="alert">
    <strong>${title}</strong>${error.message}
    ${retry && html`<button type="button" onClick=${retry}>Try again</button>`}
  </p>`;

/** `tone` is "ok", "near", "bad" or "plain". */
export const Tag = ({ tone = "plain", children }) => html`<span class="tag ${tone}">${children}</span>`;

export const widthOf = (share) => ({ width: `${Math.min(100, Math.max(0, share * 100 || 0))}%` });

/** It only illustrates: the figures stand beside it as text. */
export const Bar = ({ share, heldShare = 0 }) =>
  html`<span class="bar" aria-hidden="true">
    ${share > 0 && html`<span class="used" style=${widthOf(share)} />`}
    ${heldShare > 0 && html`<span class="held" style=${widthOf(heldShare)} />`}
  </span>`;

/** One large figure, which leads to `href` if it has one. */
export const Stat = ({ label, value, href, tone = "", children }) =>
  html`<div class="stat ${tone}">
    <span class="label">${label}</span>
    ${href ? html`<a class="figure" href=${href}>${value}</a>` : html`<span class="figure">${value}</span>`}
    <span class="quiet">${children}</span>
  </div>`;

/** Each column has a `title`, a `cell(row)` and optionally a `kind`: "number", or "extra" to hide on a phone. */
export const Table = ({ columns, rows }) =>
  html`<table>
    <thead>
      <tr>${columns.map(({ title, kind }) => html`<th scope="col" class=${kind}>${title}</th>`)}</tr>
    </thead>
    <tbody>
      ${rows.map((row) => html`<tr>${columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`)}</tr>`)}
    </tbody>
  </table>`;

/** Pairs of a label and a value. One without a value is left out. */
export const Facts = ({ facts }) =>
  html`<dl class="facts">
    ${facts.map(([label, value]) => (value || value === 0) && html`<dt>${label}</dt><dd>${value}</dd>`)}
  </dl>`;

/** What an answer says that it lacks. */
export const Notes = ({ notes = [] }) => notes.map((note) => html`<p class="note quiet">${note}</p>`);
