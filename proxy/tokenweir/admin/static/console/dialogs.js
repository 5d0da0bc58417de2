// The dialog in which an operator changes something: fill in, confirm, and see the result.

import { reloadAll } from "../loading.js";
import { html, render, useLayoutEffect, useRef, useState } from "../ui.js";

/**
 * `fields` are the inputs, if there are any. `question(values)` asks for confirmation, `verb(values)` names
 * the button that gives it, and `act(values)` makes the change and resolves to what is shown afterwards.
 * The dialog stands outside the page, so a refresh cannot take away a key that is shown only once.
 */
export function openAction(action) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "action-title");
  dialog.addEventListener("close", () => {
    render(null, dialog);
    dialog.remove();
    if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
  });
  dialog.showModal();
  render(html`<${Action} dialog=${dialog} ...${action} />`, dialog);
}

function Action({ dialog, title, fields, question, verb, act, isDestructive }) {
  const [{ step, values, error, result }, setState] = useState({ step: fields ? "editing" : "confirming", values: {} });
  const form = useRef();
  useLayoutEffect(() => {
    // Escape must not hide the outcome of a change that is under way.
    dialog.setAttribute("closedby", step === "acting" ? "none" : "closerequest");
    // At the question, the focus is on the way out, so that a held Enter confirms nothing.
    form.current.querySelector(step === "editing" ? "input, select" : ".leave")?.focus();
  }, [step]);

  async function submit(event) {
    event.preventDefault();
    if (step === "editing") return setState({ step: "confirming", values: Object.fromEntries(new FormData(form.current)) });
    if (step !== "confirming") return;
    setState({ step: "acting", values });
    try {
      setState({ step: "done", values, result: await act(values) });
    } catch (error) {
      // With no answer, the change may have been made all the same, so it is not offered again.
      setState({ step: error.cause ? "done" : fields ? "editing" : "confirming", values, error });
    }
    reloadAll();
  }
  const goesBack = fields && step === "confirming";
  const leave = () => (goesBack ? setState({ step: "editing", values }) : dialog.close());
  const isAsking = step === "confirming" || step === "acting";
  return html`<form ref=${form} onSubmit=${submit}>
    <h2 id="action-title">${title}</h2>
    ${fields && html`<div class="stack" hidden=${step !== "editing"}>${fields}</div>`}
    <div class="stack" role="status" hidden=${!isAsking && !result}>${isAsking ? html`<p>${question(values)}</p>` : result}</div>
    ${error &&
    html`<p class="rejected" role="alert">
      ${error.message}${error.cause && " The change may have been made. Check before you try again."}
    </p>`}
    <div class="controls buttons ${isAsking && isDestructive ? "bad" : ""}">
      <button type="button" class="leave" disabled=${step === "acting"} onClick=${leave}>
        ${step === "done" ? "Close" : goesBack ? "Back" : "Cancel"}
      </button>
      ${step !== "done" && html`<button class="primary" disabled=${step === "acting"}>${isAsking ? verb(values) : "Continue"}</button>`}
    </div>
  </form>`;
}
