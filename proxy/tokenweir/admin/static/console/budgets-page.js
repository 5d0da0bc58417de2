// The budgets of every team and organization, those nearest to a limit first.

import { Card, Tag } from "../components.js";
import { count } from "../format.js";
import { useHealth } from "../shell.js";
import { html } from "../ui.js";
import { linkTo } from "./address.js";
import { Balances } from "./balances.js";
import { Name, PageHead, Pager, Search, Steady, useReport } from "./parts.js";
import { NoTeams } from "./teams-page.js";

const PAGE_OWNERS = 10;
const STATES = { spent: "spent", near: "nearly spent", ok: "with room" };

/** How many budgets are in each state. One that has `each` is in that of its fullest member. */
export function statesSummary({ states, member_states: memberStates }, shown = Object.keys(STATES)) {
  const counts = shown.map((state) => [(states[state] ?? 0) + (memberStates[state] ?? 0), STATES[state]]);
  return counts.flatMap(([budgets, words]) => (budgets ? `${count(budgets)} ${words}` : [])).join(" · ");
}

/** Tells an operator why there are no buttons. A team's own console never has them. */
export const ReadOnlyNote = () =>
  useHealth().can_act === false &&
  html`<p class="quiet">To top up budgets and issue keys here, set <code>admin.token</code> in the configuration.</p>`;

export function BudgetsPage({ view }) {
  const from = useReport("budgets", { search: view.search, page: view.page, size: PAGE_OWNERS });
  return html`<${PageHead} title="Budgets" about=${from.data ? statesSummary(from.data) : "\u00a0"}>
      <${Search} label="Find a team, organization or budget" value=${view.search} />
    <//>
    <${Steady} from=${from} what="Budgets">
      ${(answer) =>
        answer.found
          ? html`<div class="columns owners">${answer.owners.map((owner) => html`<${Owner} owner=${owner} />`)}</div>
              <${Pager} of=${answer} />`
          : html`<div class="card"><${NoTeams} search=${view.search} /></div>`}
    <//>
    <${ReadOnlyNote} />`;
}

function Owner({ owner }) {
  const isTeam = owner.kind === "team";
  const tag = isTeam ? owner.observes && "Observe mode" : "Organization";
  return html`<${Card}
    title=${html`<${Name} name=${owner.name} href=${isTeam && linkTo("team", { team: owner.name })} />`}
    hint=${owner.organization && html`in <bdi>${owner.organization}</bdi>`}
    actions=${tag && html`<${Tag}>${tag}<//>`}
  ><${Balances} owner=${owner} /><//>`;
}
