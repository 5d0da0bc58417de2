// The models side by side: a card for each, or a table for several texts. Choosing one shows its details.

import { Bar, Tag } from "../components.js";
import { count, exactUsd } from "../format.js";
import { html } from "../ui.js";
import { about, premium, verdictOf, windowShare } from "./wording.js";

const price = ({ cost_usd: cost, estimated }) => (cost === null ? "No known price" : about(estimated) + exactUsd(cost));

export function Costs({ answer, shown, choose }) {
  const priced = answer.models.filter((each) => !each.problem && Number(each.cost_usd) > 0);
  const cheapestUsd = priced.length > 1 ? Math.min(...priced.map((each) => Number(each.cost_usd))) : null;
  return html`<div class="costs" role="group" aria-label="Models. Choose one for its details">
    ${answer.models.map((result) => {
      const [tone, verdict] = verdictOf(result, answer.mode);
      return html`<button key=${result.model} type="button" class="card cost" aria-pressed=${result === shown} onClick=${() => choose(result.model)}>
        <span class="title"><bdi>${result.model}</bdi><${Tag} tone=${tone}>${verdict}<//></span>
        ${result.problem ? html`<span class="quiet">${result.problem}</span>` : html`<${Figures} result=${result} cheapestUsd=${cheapestUsd} />`}
      </button>`;
    })}
  </div>`;
}

function Figures({ result, cheapestUsd }) {
  const { estimated, tokens, window_tokens: windowTokens, window_share: share } = result;
  const times = cheapestUsd && Math.round((result.cost_usd / cheapestUsd) * 10) / 10;
  const standing = Number(result.cost_usd) === cheapestUsd ? "cheapest" : times > 0 && `${count(times)}× the cheapest`;
  return html`<span class="size"><span class="figure">${about(estimated)}${count(tokens)}</span> ${tokens === 1 ? "token" : "tokens"}</span>
    <span class="quiet">${estimated ? "Estimated" : "Exact"}, by <bdi>${result.tokenizer.replace(/^estimate:/, "")}</bdi></span>
    <span class="price"><strong>${price(result)}</strong> ${standing && html`<span class="quiet">${standing}</span>`}</span>
    ${result.caveat && html`<span class="quiet toned near">${result.caveat}</span>`}
    <span class="window ${share > 1 ? "near" : ""}">
      <span class="quiet">${windowTokens ? `Window: ${windowShare(share)} of ${count(windowTokens)}` : "No known window"}</span>
      ${windowTokens && html`<${Bar} share=${share} />`}
    </span>`;
}

/** As `tokenweir compare` has it. */
export function Comparison({ answer, shown, choose }) {
  const { models } = answer;
  const counted = models.filter((each) => !each.problem);
  const mostTokens = Math.max(...counted.flatMap((each) => each.texts.map((row) => row.tokens)));
  const heading = (result) =>
    html`<th scope="col">
      <button type="button" class="small" aria-pressed=${result === shown} onClick=${() => choose(result.model)}><bdi>${result.model}</bdi></button>
    </th>`;
  const cell = (result, at) =>
    html`<td data-model=${result.model}>
      ${result.problem ? html`<span class="quiet">Not counted</span>` : html`<${Cell} row=${result.texts[at]} isFirst=${!at} mostTokens=${mostTokens} />`}
    </td>`;
  const doubtful = models.filter((each) => each.problem ?? each.caveat);
  return html`<section class="card comparison" aria-label="Comparison">
    <table>
      <thead><tr><th scope="col" class="extra">Text</th>${models.map(heading)}</tr></thead>
      <tbody>
        ${models[0].texts.map(({ text }, at) => html`<tr><th scope="row"><bdi>${text}</bdi></th>${models.map((each) => cell(each, at))}</tr>`)}
      </tbody>
    </table>
    <p class="note quiet">The bars show tokens, all to one scale. A percentage is the premium over the first text on that model.</p>
    ${doubtful.map((each) => html`<p class="note quiet"><strong><bdi>${each.model}</bdi>:</strong> ${each.problem ?? each.caveat}</p>`)}
  </section>`;
}

const Cell = ({ row, isFirst, mostTokens }) =>
  html`<span class="size">
      <strong>${about(row.estimated)}${count(row.tokens)}</strong> ${row.tokens === 1 ? "token " : "tokens "}
      ${!isFirst && row.premium !== null && html`<span class="premium">${premium(row.premium)}</span>`}
    </span>
    <${Bar} share=${row.tokens / mostTokens} />
    <span class="quiet">${price(row)}${row.tokens_per_word !== null && html` · <span class="per-word">${row.tokens_per_word.toFixed(2)} a word</span>`}</span>`;
