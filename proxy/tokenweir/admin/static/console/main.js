// Shows the page that the address names.

import { isTeamView } from "../api.js";
import { Empty, Loading } from "../components.js";
import { Shell, useHealth } from "../shell.js";
import { html, render, useLayoutEffect, useRef } from "../ui.js";
import { useAddress } from "./address.js";
import { BudgetsPage } from "./budgets-page.js";
import { CallPage } from "./call-page.js";
import { CallsPage } from "./calls-page.js";
import { OverviewPage } from "./overview-page.js";
import { PageHead } from "./parts.js";
import { SessionPage } from "./session-page.js";
import { TeamPage } from "./team-page.js";
import { TeamsPage } from "./teams-page.js";

// Each page's component, and its place in the navigation.
const PAGES = new Map([
  ["calls", [CallsPage, "Calls"]],
  ["call", [CallPage, "Calls"]],
  ["session", [SessionPage, "Calls"]],
  ...(isTeamView
    ? [["", [TeamPage, "Spend"]]]
    : [
        ["", [OverviewPage, "Overview"]],
        ["teams", [TeamsPage, "Teams"]],
        ["team", [TeamPage, "Teams"]],
        ["budgets", [BudgetsPage, "Budgets"]],
      ]),
]);

const NoSuchPage = () =>
  html`<${PageHead} title="Not found" />
    <div class="card"><${Empty} title="The console has no such page"><a href="#/">Go to the first page</a><//></div>`;

function Console() {
  const { page, view } = useAddress();
  const [component, current] = PAGES.get(page) ?? [NoSuchPage];
  const subject = JSON.stringify([page, page === "team" && view.team, view.id, page === "session" && view.session]);
  const shown = useRef(subject);
  useLayoutEffect(() => {
    if (shown.current === subject) return;
    shown.current = subject;
    document.querySelector("main").focus({ preventScroll: true }); // the link that was followed is gone
    scrollTo(0, 0);
  }, [subject]);
  return html`<${Shell} current=${current}><${Page} key=${subject} component=${component} view=${view} /><//>`;
}

/** A page needs to know the proxy's today, and in a team's own console, the team. */
function Page({ component, view }) {
  const health = useHealth();
  return health ? html`<${component} view=${isTeamView ? { ...view, team: health.team } : view} />` : html`<${Loading} />`;
}

document.body.replaceChildren();
render(html`<${Console} />`, document.body);
