// Where a model's tokenizer cuts the texts.

import { Card, Empty } from "../components.js";
import { html } from "../ui.js";

const COLOURS = 5;

export function Split({ result, showsIds, showIds }) {
  const { split, model, tokenizer, problem } = result;
  if (problem) return null;
  const toggle = html`<label class="toggle quiet">
    <input type="checkbox" checked=${showsIds} onChange=${(event) => showIds(event.target.checked)} />Show ids
  </label>`;
  return html`<${Card} id="split" title="Tokens" hint=${html`<bdi>${split ? tokenizer : model}</bdi>`} actions=${split && toggle}>
    ${split
      ? html`<${Texts} split=${split} showsIds=${showsIds} />`
      : html`<${Empty} title="This count is an estimate">The proxy does not have this model's own tokenizer, so there is no split to show.<//>`}
  <//>`;
}

function Texts({ split, showsIds }) {
  if (!split.texts.length) return html`<p class="quiet">This request has no text.</p>`;
  const text = ({ label, pieces }) =>
    html`<div class="text">${label && html`<span class="quiet">${label}</span>`}<p class="pieces" dir="auto">${pieces.map(piece)}</p></div>`;
  return html`<div class="texts ${showsIds ? "with-ids" : ""}" tabindex="0" role="group" aria-label="The split">${split.texts.map(text)}</div>
    ${!split.is_whole && html`<p class="note quiet">Only the start is drawn. The counts above cover everything.</p>`}`;
}

/** A mark stands in for each line break, and the break itself comes after the coloured box. */
const piece = ({ text, ids }, at) =>
  html`<span class="piece hue-${at % COLOURS} ${ids.length > 1 ? "joined" : ""}" data-ids=${ids.join(" ")}>${text.replaceAll("\n", "↵")}</span>${text.includes("\n") && html`<br />`}`;
