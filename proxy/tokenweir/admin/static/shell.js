// What surrounds every page: the navigation, and the proxy's health.

import { isTeamView } from "./api.js";
import { plural } from "./format.js";
import { reloadAll, useRoute } from "./loading.js";
import { forgetSecret, secret } from "./sign-in.js";
import { createContext, html, useContext, useEffect, useRef } from "./ui.js";

// A frozen proxy shows as such within the sum of these.
const HEALTH_POLLING = { refreshMs: 2000, timeoutMs: 3000 };
const OPERATORS_PAGES = {
  Overview: "./#/",
  Teams: "./#/teams",
  Budgets: "./#/budgets",
  Calls: "./#/calls",
  Playground: "playground",
};

const Health = createContext();

/** The last answer of `console/health`, or undefined before the first. */
export const useHealth = () => useContext(Health);

/** `current` is the name of the page in the navigation. */
export function Shell({ current, children }) {
  const { data, error } = useRoute("console/health", {}, HEALTH_POLLING);
  const last = useRef();
  const health = (last.current = data ?? last.current);
  const state = stateOf(data, error);
  const wasDown = useRef(false);
  useEffect(() => {
    if (wasDown.current && state.tone === "ok") reloadAll(); // the cards that failed meanwhile
    wasDown.current = state.tone === "bad";
  }, [state.tone]);
  const pages = isTeamView ? { Spend: "#/", ...(health?.sees_calls && { Calls: "#/calls" }) } : OPERATORS_PAGES;
  return html`<button class="skip" onClick=${() => document.querySelector("main").focus()}>Skip to content</button>
    <header class="masthead">
      <span class="brand"><img src="static/icon.svg" alt="" width="26" height="26" />tokenweir</span>
      <nav aria-label="Pages">
        ${Object.entries(pages).map(
          ([name, href]) => html`<a href=${href} aria-current=${name === current ? "page" : null}>${name}</a>`,
        )}
      </nav>
      <span id="health" class="health ${state.tone}" role="status">${state.label}</span>
      ${health && secret() && html`<button class="link quiet" onClick=${signOut}>Sign out</button>`}
    </header>
    <main tabindex="-1">
      ${health?.notice && html`<p id="notice" class="banner">${health.notice}</p>`}
      ${state.warning && html`<p id="outage" class="banner ${state.tone}" role="alert">${state.warning}</p>`}
      <${Health.Provider} value=${health}>${children}<//>
    </main>`;
}

function stateOf(health, error) {
  if (error) return { tone: "bad", label: "Not connected", warning: error.message };
  if (!health) return { tone: "plain", label: "Connecting" };
  if (health.is_draining) {
    const warning = "The proxy is shutting down. It finishes the calls in flight, and takes no new ones.";
    return { tone: "near", label: "Shutting down", warning };
  }
  if (health.stalled_workers) {
    const warning = `${plural(health.stalled_workers, "worker")} stopped responding. The calls there wait.`;
    return { tone: "bad", label: "Worker stalled", warning };
  }
  if (health.store?.is_up === false) {
    const { on_failure: onFailure, spooled_charges: spooled } = health.store;
    const calls = onFailure === "allow" ? "Calls go through unchecked" : "Calls are refused";
    const warning = `The store is down. ${calls}. Waiting to be written: ${plural(spooled, "charge")}.`;
    return { tone: "bad", label: "Store is down", warning };
  }
  return { tone: "ok", label: "Serving" };
}

function signOut() {
  forgetSecret();
  location.reload();
}
