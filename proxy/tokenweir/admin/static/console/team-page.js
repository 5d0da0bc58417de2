// One team: its spend and the reasons for it, its budgets and its keys.

import { isTeamView } from "../api.js";
import { Failure, Tag } from "../components.js";
import { day, roundUsd, usd } from "../format.js";
import { useHealth } from "../shell.js";
import { html } from "../ui.js";
import { changeView, linkTo, linkWith } from "./address.js";
import { Balances, TopUps } from "./balances.js";
import { ReadOnlyNote } from "./budgets-page.js";
import { Columns } from "./charts.js";
import { Change, Incidents, Prompts, Savings } from "./findings.js";
import { Keys } from "./keys.js";
import { More, Name, NeedsHistory, PageHead, Pager, Panel, Steady, useCallsLink, useReport } from "./parts.js";
import { PeriodPicker, usePeriod } from "./periods.js";
import { Headlines, NoSpend, Ranking } from "./spend.js";
import { dimensionLabel } from "./words.js";

const RANKED = 6;
const FEW_MEMBERS = 4;
const MANY_MEMBERS = 100;

export function TeamPage({ view }) {
  const { team } = view;
  const period = usePeriod(view);
  const summary = useReport("summary", { team, ...period.compared });
  const balances = useReport("balances", { team, members: view.members ? MANY_MEMBERS : FEW_MEMBERS });
  const calls = useCallsLink()({ team, ...period.days });
  const { organization, observes } = balances.data ?? {};
  const about = html`Team${organization && html` in <${Name} name=${organization} href=${!isTeamView && linkTo("budgets", { search: organization })} />`}${" "}
    ${observes && html`<${Tag}>Observe mode<//>`}`;
  if (balances.error?.code === "invalid_request") {
    return html`<${PageHead} title=${team ?? "Team"} />
      <div class="card"><${Failure} title="This team cannot be shown" error=${balances.error} /></div>`;
  }
  const card = { view, period, team };
  return html`<${PageHead} title=${team} about=${about}>
      <${PeriodPicker} period=${period} />${calls && html`<a class="button" href=${calls}>See its calls</a>`}
    <//>
    <${Headlines} summary=${summary} budgets=${balances} period=${period} team=${team} />
    <${SpendOverTime} ...${card} />
    <${NeedsHistory}>
      <${Change} ...${card} />
      <div class="columns"><${Savings} ...${card} /><${Prompts} ...${card} /></div>
    <//>
    <div class="columns">
      <${Budgets} from=${balances} view=${view} />
      <div class="stack"><${Keys} team=${team} /><${NeedsHistory}><${Incidents} ...${card} /><//></div>
    </div>
    <${ReadOnlyNote} />`;
}

function Budgets({ from, view }) {
  const mayHaveMore = (owner) => !view.members && owner.member_budgets.some(({ members }) => members.length === FEW_MEMBERS);
  return html`<${Panel} id="budgets" title="Budgets" from=${from}>
    ${(owner) =>
      html`<${Balances} owner=${owner} />
        ${mayHaveMore(owner) && html`<${More} href=${linkWith({ members: "all" })}>Show up to ${MANY_MEMBERS} members of each<//>`}
        <${TopUps} changes=${owner.top_ups} />`}
  <//>`;
}

function SpendOverTime({ view, period, team }) {
  const by = view.by ?? "model";
  const daily = useReport("series", { team, by, ...period.days });
  const ranked = useReport("ranking", { team, by, page: view.page, size: RANKED, ...period.compared });
  const callsLink = useCallsLink();
  const labelOf = (name) => (name === null ? "All others" : name || "Not named");
  return html`<${Panel} id="spend" title="Spend by day" from=${daily} actions=${html`<${Grouping} by=${by} period=${period} team=${team} />`}>
    ${({ days, series }) =>
      series.length
        ? html`<${Columns}
              title="Spend by day" columns=${days.map(day)} format=${usd} axisFormat=${roundUsd}
              series=${series.map(({ name, daily_usd: values }, rank) => ({ label: labelOf(name), color: `series-${rank}`, values }))}
              hrefAt=${(at) => callsLink({ team, start: days[at], end: days[at] })}
            />
            <${Steady} from=${ranked} what="The ranking">
              ${(ranking) => html`<${Ranking} of=${ranking} by=${by} period=${period} team=${team} hasSwatches /><${Pager} of=${ranking} />`}
            <//>`
        : html`<${NoSpend} />`}
  <//>`;
}

function Grouping({ by, period, team }) {
  const { sees_calls: seesCalls, has_history: hasHistory } = useHealth();
  const tags = useReport("tags", { team, ...period.days }).data?.tags ?? [];
  const personal = seesCalls && hasHistory ? ["user", "session"] : [];
  const choices = new Set(["model", "key", ...personal, ...tags.map((tag) => `tag:${tag}`), by]);
  return html`<label class="quiet" for="by">Group by</label>
    <select id="by" class="small" value=${by} onChange=${(event) => changeView({ by: event.target.value, page: null })}>
      ${[...choices].map((choice) => html`<option key=${choice} value=${choice}>${dimensionLabel(choice)}</option>`)}
    </select>`;
}
