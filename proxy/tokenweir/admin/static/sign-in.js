// The admin token or the team's key: the dialog that asks for it, and its keeping until the tab closes.

import { html, render } from "./ui.js";

const STORAGE_KEY = `tokenweir-token ${new URL(".", location.href).pathname}`;
const FOR_OPERATORS = {
  title: "This console needs a token",
  hint: "Enter the admin.token of the proxy's configuration.",
  label: "Admin token",
  rejected: "That token was not accepted.",
};
const FOR_TEAMS = {
  title: "See your team's spend",
  hint: "Enter a key of your team. This console only reads.",
  label: "Team key",
  rejected: "That key was not accepted.",
};

let current = withStorage((storage) => storage.getItem(STORAGE_KEY));

export const secret = () => current;

export function forgetSecret() {
  current = null;
  withStorage((storage) => storage.removeItem(STORAGE_KEY));
}

/** Resolves once a secret has been entered. */
export function askForSecret(isForTeam, wasRejected) {
  const words = isForTeam ? FOR_TEAMS : FOR_OPERATORS;
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "sign-in-title");
  dialog.setAttribute("closedby", "none");
  render(
    html`<form method="dialog">
      <h2 id="sign-in-title">${words.title}</h2>
      <p class="quiet">${words.hint} It is kept until you close this tab.</p>
      <label class="field">${words.label}<input type="password" autocomplete="off" required /></label>
      ${wasRejected && html`<p class="rejected" role="alert">${words.rejected}</p>`}
      <button class="primary">Unlock</button>
    </form>`,
    dialog,
  );
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      current = dialog.querySelector("input").value.trim();
      withStorage((storage) => storage.setItem(STORAGE_KEY, current));
      dialog.remove();
      resolve();
    });
  });
}

function withStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null; // storage is blocked, so each page asks again
  }
}
