// The first page: the month so far, and what needs attention.

import { Bar, Empty, Notes, Tag } from "../components.js";
import { percent, plural } from "../format.js";
import { useRoute } from "../loading.js";
import { html } from "../ui.js";
import { linkTo } from "./address.js";
import { memberLabel, shareOf, spentOfLimit } from "./balances.js";
import { statesSummary } from "./budgets-page.js";
import { Incidents, Savings } from "./findings.js";
import { Ago, More, Name, NeedsHistory, PageHead, Pager, Panel, To, useCallsLink, useReport } from "./parts.js";
import { PeriodPicker, usePeriod } from "./periods.js";
import { Headlines, NoSpend, Ranking, RunningTotal } from "./spend.js";

const RANKED = 6;
const OWNERS_SHOWN = 4;
const UPSTREAMS_REFRESH_MS = 10_000;

export function OverviewPage({ view }) {
  const period = usePeriod(view);
  const summary = useReport("summary", period.compared);
  const budgets = useReport("budgets", { size: OWNERS_SHOWN });
  return html`<${PageHead} title="Overview"><${PeriodPicker} period=${period} /><//>
    <${Headlines} summary=${summary} budgets=${budgets} period=${period} />
    <div class="columns wide-first">
      <${RunningTotal} summary=${summary} budgets=${budgets} period=${period} />
      <${Upstreams} period=${period} />
    </div>
    <div class="columns">
      <${Ranked} by="team" title="Teams" period=${period} actions=${html`<${More} href=${linkTo("teams", period.kept)}>All teams<//>`} />
      <${NeedsHistory}><${Savings} view=${view} period=${period} /><//>
    </div>
    <div class="columns">
      <${FullestBudgets} from=${budgets} />
      <${NeedsHistory}><${Incidents} view=${view} period=${period} /><//>
    </div>
    <${Ranked} by="model" title="Models" period=${period} page=${view.page} isWide />`;
}

function Ranked({ by, period, page, isWide, ...card }) {
  const from = useReport("ranking", { by, size: RANKED, page, ...period.compared });
  return html`<${Panel} id="${by}s" from=${from} ...${card}>
    ${(ranking) =>
      ranking.found
        ? html`<${Ranking} of=${ranking} by=${by} period=${period} isWide=${isWide} />${isWide && html`<${Pager} of=${ranking} />`}`
        : html`<${NoSpend} />`}
  <//>`;
}

function Upstreams({ period }) {
  const from = useRoute("console/upstreams", period.days, { refreshMs: UPSTREAMS_REFRESH_MS });
  const callsLink = useCallsLink();
  const row = ({ name, failing_models: failing, failed_calls: calls, last_failed_at: lastAt }) =>
    html`<li>
      <div class="row">
        <strong><bdi>${name}</bdi></strong>
        <span class="end"><${Tag} tone=${failing.length ? "bad" : "good"}>${failing.length ? "Failing" : "Available"}<//></span>
      </div>
      <p class="quiet">
        ${failing.some(Boolean) && `Fails for ${failing.filter(Boolean).map((model) => `“${model}”`).join(", ")}. `}
        ${calls > 0 &&
        html`<${To} href=${callsLink({ failed_on: name, ...period.days })}>${plural(calls, "failed call")}<//>, the latest <${Ago} at=${lastAt} />`}
      </p>
    </li>`;
  const worstFirst = (a, b) => b.failing_models.length - a.failing_models.length || b.failed_calls - a.failed_calls;
  return html`<${Panel} id="upstreams" title="Upstreams" from=${from}>
    ${({ upstreams, notes }) => html`<ul class="rows">${upstreams.toSorted(worstFirst).map(row)}</ul><${Notes} notes=${notes} />`}
  <//>`;
}

function FullestBudgets({ from }) {
  function row(owner) {
    const statuses = [...owner.budgets, ...owner.member_budgets.flatMap((budget) => budget.members)];
    const [status] = statuses.toSorted((a, b) => shareOf(b) - shareOf(a));
    const href = owner.kind === "team" ? linkTo("team", { team: owner.name }) : linkTo("budgets", { search: owner.name });
    return (
      status &&
      html`<li class="balance ${status.state}">
        <div class="row">
          <strong><${Name} name=${owner.name} href=${href} /></strong>
          <span class="quiet">${status.each && html`${status.member && status.each} <bdi>${memberLabel(status)}</bdi> · `}${spentOfLimit(status)}</span>
        </div>
        <strong class="toned">${percent(shareOf(status))}</strong>
        <${Bar} share=${shareOf(status)} heldShare=${status.held / status.limit} />
      </li>`
    );
  }
  return html`<${Panel}
    id="budgets" title="Fullest budgets" hint=${from.data && statesSummary(from.data, ["spent", "near"])} from=${from}
    actions=${html`<${More} href=${linkTo("budgets")}>All budgets<//>`}
  >
    ${({ owners }) =>
      owners.some(row)
        ? html`<ul class="rows">${owners.map(row)}</ul>`
        : html`<${Empty} title="No budget is in use">A team's budgets are set in the configuration.<//>`}
  <//>`;
}
