// The playground: what was pasted, how to look at it, and the server's answer.

import { Empty, Failure, Loading } from "./components.js";
import { plural } from "./format.js";
import { Loaded, useRoute } from "./loading.js";
import { useAnswer } from "./playground/answer.js";
import { Editor } from "./playground/editor.js";
import { EXAMPLES, isStillLike } from "./playground/examples.js";
import { Results } from "./playground/results.js";
import { useView } from "./playground/view.js";
import { Shell } from "./shell.js";
import { html, render, useEffect, useState } from "./ui.js";

function Page() {
  const choices = useRoute("playground");
  return html`<${Shell} current="Playground">
    <div>
      <h1>Playground</h1>
      <p class="quiet">See what a prompt counts and costs on each model, and what the proxy would do with it.</p>
    </div>
    <${Loaded} from=${choices} what="The playground">${(data) => html`<${Playground} choices=${data} />`}<//>
  <//>`;
}

function Playground({ choices }) {
  const [view, change] = useView(choices.first_models);
  const example = EXAMPLES.get(view.example);
  const [text, setText] = useState(example?.text ?? "");
  useEffect(() => example && setText(example.text), [example]);

  const withoutExample = () => Object.fromEntries(["example", ...Object.keys(example?.view ?? {})].map((name) => [name, ""]));
  function edit(edited) {
    if (example && !isStillLike(example, edited)) change(withoutExample());
    setText(edited);
  }
  function showExample(name) {
    change({ ...withoutExample(), read_as: "", api: "", shown: "", example: name, ...EXAMPLES.get(name).view });
    setText(EXAMPLES.get(name).text);
  }

  const question = questionOf(view);
  const answer = useAnswer(text, question);
  return html`<${Editor} ...${{ choices, view, change, text, edit, showExample }} answer=${answer.data} />
    <p class="unseen" role="status">${answer.data && `Counted on ${plural(answer.data.models.length, "model")}.`}</p>
    <div id="results" aria-busy=${answer.isStale}>
      ${text && answer.data?.models.length
        ? html`<${Results} answer=${answer.data} ...${{ view, change, text, question }} />`
        : html`<div class="card"><${Placeholder} text=${text} answer=${answer} /></div>`}
    </div>`;
}

function Placeholder({ text, answer }) {
  if (!text) return html`<${Empty} title="Nothing to count yet">Paste something above, or try an example.<//>`;
  if (answer.error) return html`<${Failure} title="This could not be counted" error=${answer.error} retry=${answer.retry} />`;
  return answer.data ? html`<${Empty} title="No model is chosen">Add one to see what this costs.<//>` : html`<${Loading} />`;
}

/** The body for the server, but for the text. */
function questionOf({ models, team, limit, too_long: tooLong, read_as: readAs, api }) {
  return {
    models,
    with_named_model: true,
    team: team || null,
    read_as: readAs || null,
    api: api || null,
    max_input_tokens: limit || null,
    overflow: tooLong ? (tooLong === "reject" ? "reject" : "trim") : null,
    trim_strategy: tooLong && tooLong !== "reject" ? tooLong : null,
  };
}

render(html`<${Page} />`, document.body);
