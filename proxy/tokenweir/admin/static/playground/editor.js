// The paste, and the controls beside it.

import { Card } from "../components.js";
import { count } from "../format.js";
import { html, useRef, useState } from "../ui.js";
import { EXAMPLES } from "./examples.js";
import { API_NAMES, READINGS } from "./wording.js";

const TOO_LONG = { oldest: "Drop the oldest turns", essentials: "Keep the essentials", reject: "Refuse it" };

export function Editor({ choices, view, change, text, edit, showExample, answer }) {
  const examples = [...EXAMPLES].map(
    ([name, { title }]) => html`<button type="button" class="small" onClick=${() => showExample(name)}>${title}</button>`,
  );
  const choice = (name, label, unchosen, options) =>
    html`<${Choice} ...${{ label, unchosen, options }} value=${view[name]} choose=${(value) => change({ [name]: value })} />`;
  const apis = Object.fromEntries(choices.apis.map((api) => [api, API_NAMES[api] ?? api]));
  const teams = Object.fromEntries(choices.teams.map((team) => [team, team]));
  return html`<${Card} title=${html`<label for="text">Text or request body</label>`} actions=${[html`<span class="quiet">Try</span>`, examples]}>
    <div class="editor">
      <div class="paste">
        <textarea
          id="text"
          rows="8"
          spellcheck=${false}
          autocomplete="off"
          aria-describedby="promise"
          placeholder="Paste a prompt, a list of messages, or the JSON body of an OpenAI, Anthropic, Gemini or Bedrock request"
          value=${text}
          onInput=${(event) => edit(event.target.value)}
        />
        <p id="promise" class="quiet">
          Up to ${count(choices.most_characters)} characters. Nothing you paste is stored, logged or sent to a provider.
        </p>
      </div>
      <div class="settings">
        <${Models} choices=${choices} models=${view.models} choose=${(models) => change({ models })} />
        ${choice("team", "As team", "Team defaults", teams)}
        <${Limit} limit=${view.limit} choose=${(limit) => change({ limit })} />
        ${choice("too_long", "If it is too long", "As the team has it", TOO_LONG)}
        ${choice("read_as", "Read as", "What it looks like", READINGS)}
        ${(view.api || answer?.kind === "request") && choice("api", "Request to", "The API that it looks like", apis)}
      </div>
    </div>
  <//>`;
}

/** A value from the address that is not on offer is listed too, so that the server's complaint makes sense. */
function Choice({ label, unchosen, options, value, choose }) {
  const listed = Object.entries({ ...(value && { [value]: value }), ...options });
  const inOrder = Object.hasOwn(options, value) ? Object.entries(options) : listed;
  return html`<label class="field">
    <span class="label">${label}</span>
    <select aria-label=${label} value=${value} onChange=${(event) => choose(event.target.value)}>
      <option value="">${unchosen}</option>
      ${inOrder.map(([name, title]) => html`<option value=${name}>${title}</option>`)}
    </select>
  </label>`;
}

const Limit = ({ limit, choose }) =>
  html`<label class="field">
    <span class="label">Input limit, in tokens</span>
    <input inputmode="numeric" autocomplete="off" placeholder="As the team has it" value=${limit} onInput=${(event) => choose(event.target.value)} />
  </label>`;

function Models({ choices, models, choose }) {
  const [typed, setTyped] = useState("");
  const input = useRef();
  const isFull = models.length >= choices.most_models;
  function add(event) {
    event.preventDefault();
    const names = typed.split(",").map((name) => name.trim()).filter(Boolean);
    choose([...new Set([...models, ...names])].slice(0, choices.most_models));
    setTyped("");
  }
  function remove(model) {
    choose(models.filter((each) => each !== model));
    input.current.focus();
  }
  const chip = (model) =>
    html`<button key=${model} type="button" class="chip" aria-label="Remove ${model}" onClick=${() => remove(model)}><bdi>${model}</bdi></button>`;
  return html`<form class="models" onSubmit=${add}>
    <label class="label" for="model">Models</label>
    ${models.length > 0 && html`<div class="chips">${models.map(chip)}</div>`}
    <input
      id="model"
      ref=${input}
      list="known-models"
      autocomplete="off"
      autocapitalize="off"
      maxlength="200"
      readonly=${isFull}
      placeholder=${isFull ? `At most ${choices.most_models}` : "Add a model or a tokenizer"}
      value=${typed}
      onInput=${(event) => setTyped(event.target.value)}
    />
    <button disabled=${isFull}>Add</button>
    <datalist id="known-models">${[...choices.models, ...choices.tokenizers].map((name) => html`<option value=${name} />`)}</datalist>
  </form>`;
}
