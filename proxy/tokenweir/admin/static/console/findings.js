// What the history finds: savings, why spend changed, what prompts are made of, and calls that went wrong.

import { Empty, Notes, Table, Tag, widthOf } from "../components.js";
import { count, plural, signedUsd, usd } from "../format.js";
import { html } from "../ui.js";
import { changeView, filterFor, linkTo, linkWith } from "./address.js";
import { Shares } from "./charts.js";
import { Ago, More, Name, Panel, To, useCallsLink, useReport } from "./parts.js";
import { dimensionLabel, outcomeOf, PROMPT_PARTS, WASTE_LABELS, wasteLabel } from "./words.js";

const MOST_ROWS = 100;
const MOVERS_SHOWN = 5;
const CAUSES = {
  calls: "Number of calls",
  model_mix: "Choice of models",
  input_size: "Length of input",
  cache: "Cache hits",
  output_size: "Length of output",
  other: "Rates and fees",
};

/** The link that shows more rows of the list that `name` stands for in the view. */
const ShowMore = ({ name, shown, found }) =>
  found > shown && shown < MOST_ROWS && html`<${More} href=${linkWith({ [name]: "all" })}>Show ${found > MOST_ROWS ? `the first ${MOST_ROWS} of` : "all"} ${count(found)}<//>`;

export function Savings({ view, period, team }) {
  const from = useReport("savings", { team, ...period.days, size: view.savings ? MOST_ROWS : 3 });
  const callsLink = useCallsLink();
  function finding({ kind, team: owner, usd: lost, calls, advice, session }) {
    const href = callsLink({ team: owner, waste: kind in WASTE_LABELS && kind, ...period.days });
    return html`<li>
      <div class="row">
        <strong>${wasteLabel(kind)}</strong>
        ${!team && html`<span class="quiet"><${Name} name=${owner} href=${linkTo("team", { team: owner, ...period.kept })} /></span>`}
        <${To} class="amount end" href=${href}>${lost === null ? "unpriced" : usd(lost)}<//>
      </div>
      <p class="quiet">
        ${advice} <${To} class="whole" href=${href}>${plural(calls, "call")}<//>
        ${session && html` · <a class="whole" href=${linkTo("session", { team: owner, session })}>Open the session</a>`}
      </p>
    </li>`;
  }
  return html`<${Panel} id="savings" title="Largest savings" from=${from}>
    ${({ findings, found, notes }) =>
      html`${findings.length
          ? html`<ol class="rows">${findings.map(finding)}</ol>`
          : html`<${Empty} title="No waste found">Cache misses, loops and unused tools would be listed here.<//>`}
        <${ShowMore} name="savings" shown=${findings.length} found=${found} /><${Notes} notes=${notes} />`}
  <//>`;
}

/** Until a period is chosen, it compares what `tokenweir explain` does: the last week with the one before. */
export function Change({ view, period, team }) {
  const followsPeriod = view.change ? view.change === "period" : Boolean(view.period);
  const from = useReport("change", { team, ...(followsPeriod && period.compared) });
  const choice = html`<select
    class="small" aria-label="What to compare" value=${followsPeriod ? "period" : "week"}
    onChange=${(event) => changeView({ change: event.target.value })}
  >
    <option value="week">Week on week</option>
    <option value="period">${period.label}</option>
  </select>`;
  return html`<${Panel} id="change" title="Why it changed" actions=${choice} from=${from}>
    ${(change) => html`<${Explanation} change=${change} team=${team} />`}
  <//>`;
}

function Explanation({ change, team }) {
  const callsLink = useCallsLink();
  if (!change.requests && !change.before_requests) {
    return html`<${Empty} title="Nothing to compare">No call was charged in either period.<//>`;
  }
  const [compared, headline, ...reasons] = change.sentences;
  const largest = Math.max(...Object.values(change.causes).map(Math.abs)) || 1;
  const cause = ([name, amount]) =>
    html`<li class=${amount < 0 ? "good" : "near"}>
      <span>${CAUSES[name]}</span>
      <span class="swing" aria-hidden="true">
        ${Number(amount) !== 0 && html`<i class=${amount < 0 ? "fall" : "rise"} style=${widthOf(Math.abs(amount) / largest / 2)} />`}
      </span>
      <span class="number">${Number(amount) ? signedUsd(amount) : "–"}</span>
    </li>`;
  const callsOf = ({ by, name }) => callsLink({ team, ...filterFor(by, name), start: change.start, end: change.end });
  const movers = [
    { title: "Who moved most", kind: "name", cell: (mover) => html`<span class="quiet">${dimensionLabel(mover.by)}</span> <${Name} name=${mover.name} href=${callsOf(mover)} />` },
    { title: "Change", kind: "number", cell: (mover) => html`<${To} href=${callsOf(mover)}>${signedUsd(mover.usd)}<//>` },
  ];
  return html`<div class="split">
    <div class="prose">
      <p class="lead">${headline}</p>
      ${reasons.map((reason) => html`<p>${reason}</p>`)}
      <p class="quiet">${compared}</p>
      <${Notes} notes=${change.notes} />
    </div>
    <ul class="causes" aria-label="Causes">${Object.entries(change.causes).map(cause)}</ul>
    ${change.movers.length > 0 && html`<div><${Table} columns=${movers} rows=${change.movers.slice(0, MOVERS_SHOWN)} /></div>`}
  </div>`;
}

export const promptParts = (tokens, calls = 1) =>
  Object.entries(PROMPT_PARTS).map(([part, label]) => ({ label, tokens: Math.round((tokens[part] ?? 0) / calls) }));

export function Prompts({ period, team }) {
  const from = useReport("prompts", { team, ...period.days });
  const href = useCallsLink()({ team, outcome: "ok", ...period.days });
  return html`<${Panel} id="prompts" title="What prompts are made of" hint="Tokens of an average call" from=${from}>
    ${({ calls, is_sample: isSample, tokens }) =>
      calls
        ? html`<${Shares} parts=${promptParts(tokens, calls)} />
            <p class="quiet">From ${isSample ? "the latest " : ""}<${To} href=${href}>${plural(calls, "served call")}<//>.</p>`
        : html`<${Empty} title="No prompts in this period">Only their sizes are kept, never their text.<//>`}
  <//>`;
}

export const incidentFilter = ({ team, kind }) => (kind === "trimmed" ? { team, trimmed: "true" } : { team, outcome: kind });

export function IncidentTag({ kind }) {
  const { label, tone } = kind === "trimmed" ? { label: "Trimmed", tone: "ok" } : outcomeOf(kind);
  return html`<${Tag} tone=${tone}>${label}<//>`;
}

/** One row for each team and outcome, so that a team that keeps being refused hides no other. */
export function Incidents({ view, period, team }) {
  const from = useReport("incidents", { team, ...period.days, size: view.incidents ? MOST_ROWS : 5 });
  const callsLink = useCallsLink();
  const callsOf = (group) => callsLink({ ...incidentFilter(group), ...period.days });
  const columns = [
    { title: "What", cell: (group) => html`<${To} href=${callsOf(group)}><${IncidentTag} kind=${group.kind} /><//>` },
    !team && {
      title: "Team",
      kind: "name",
      cell: (group) => (group.team ? html`<${Name} name=${group.team} href=${linkTo("team", { team: group.team, ...period.kept })} />` : "–"),
    },
    { title: "Latest", kind: "number extra", cell: (group) => html`<span class="quiet"><${Ago} at=${group.last_at} /></span>` },
    { title: "Calls", kind: "number", cell: (group) => html`<${To} class="amount" href=${callsOf(group)}>${count(group.calls)}<//>` },
  ];
  return html`<${Panel} id="incidents" title="Refused, failed or trimmed" from=${from}>
    ${({ groups, found }) =>
      groups.length
        ? html`<${Table} columns=${columns.filter(Boolean)} rows=${groups} />
            <${ShowMore} name="incidents" shown=${groups.length} found=${found} />`
        : html`<${Empty} title="Nothing went wrong">No call was refused, failed or trimmed in this period.<//>`}
  <//>`;
}
