// Every team, the dearest first.

import { Empty } from "../components.js";
import { html } from "../ui.js";
import { PageHead, Pager, Panel, Search, useReport } from "./parts.js";
import { daysLabel, PeriodPicker, usePeriod } from "./periods.js";
import { Ranking } from "./spend.js";

const PAGE_TEAMS = 25;

export const NoTeams = ({ search }) =>
  search
    ? html`<${Empty} title="Nothing matches">No name has “<bdi>${search}</bdi>” in it.<//>`
    : html`<${Empty} title="No teams yet">A team appears here once it is configured, or makes its first call.<//>`;

export function TeamsPage({ view }) {
  const period = usePeriod(view);
  const from = useReport("ranking", { search: view.search, page: view.page, size: PAGE_TEAMS, ...period.compared });
  return html`<${PageHead} title="Teams"><${PeriodPicker} period=${period} /><//>
    <${Panel}
      id="teams" title="Ranked by spend" hint="The change is against ${daysLabel(period.before)}" from=${from}
      actions=${html`<${Search} label="Find a team" value=${view.search} />`}
    >
      ${(ranking) =>
        ranking.found
          ? html`<${Ranking} of=${ranking} by="team" period=${period} isWide /><${Pager} of=${ranking} />`
          : html`<${NoTeams} search=${view.search} />`}
    <//>`;
}
