// The playground's answer: the models side by side, and then one model's outcome and split.

import { html } from "../ui.js";
import { Comparison, Costs } from "./costs.js";
import { Outcome } from "./outcome.js";
import { Split } from "./split.js";
import { API_NAMES } from "./wording.js";

export function Results({ answer, view, change, text, question }) {
  const shown = answer.models.find(({ model }) => model === view.shown) ?? answer.models[0];
  // The model that a request names is a part of the paste, so it stays out of the address.
  const choose = (model) => change({ shown: model === answer.named_model ? "" : model });
  const isComparison = answer.read_as === "texts";
  return html`<p id="reading" class=${answer.note ? "banner near" : "quiet"}>${answer.note ?? howRead(answer, shown)}</p>
    <${isComparison ? Comparison : Costs} answer=${answer} shown=${shown} choose=${choose} />
    ${!isComparison && html`<${Outcome} answer=${answer} result=${shown} text=${text} question=${question} />`}
    <${Split} result=${shown} showsIds=${Boolean(view.ids)} showIds=${(isOn) => change({ ids: isOn ? "1" : "" })} />`;
}

function howRead({ read_as: readAs, named_model: named }, { api, texts }) {
  const to = API_NAMES[api] ?? api;
  const reading = {
    text: "plain text, and counted with no chat framing",
    texts: `${texts?.length} separate ${texts?.length === 1 ? "text" : "texts"}: its paragraphs, or else its lines`,
    messages: `a list of messages, and counted as a request to ${to}`,
    request: `a request to ${to}${named ? ` that names ${named}` : ""}, and counted before any trimming`,
  }[readAs];
  return html`<strong>Read as ${reading}.</strong> Prices are for uncached input.`;
}
