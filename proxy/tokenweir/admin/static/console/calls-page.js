// Single calls, newest first, and the filters that find them.

import { isTeamView } from "../api.js";
import { Empty, Notes, Table } from "../components.js";
import { count } from "../format.js";
import { reloadAll, useRoute } from "../loading.js";
import { useHealth } from "../shell.js";
import { html, useLayoutEffect, useRef } from "../ui.js";
import { changeView, linkTo, linkWith } from "./address.js";
import { CALL_COLUMNS } from "./call-list.js";
import { incidentFilter, IncidentTag } from "./findings.js";
import { Name, PageHead, Panel, Steps, useReport } from "./parts.js";
import { usePeriod } from "./periods.js";
import { OUTCOME_LABELS, WASTE_LABELS } from "./words.js";

const PAGE_CALLS = 25;
const FILTERS = {
  ...(!isTeamView && { team: { label: "Team", isCommon: true } }),
  outcome: { label: "Outcome", isCommon: true, options: OUTCOME_LABELS },
  model: { label: "Model", isCommon: true },
  user: { label: "User", isCommon: true },
  session: { label: "Session" },
  key: { label: "Key name" },
  tag: { label: "Tag", placeholder: "name=value" },
  failed_on: { label: "Failed on upstream" },
  waste: { label: "Waste", options: WASTE_LABELS },
  trimmed: { label: "Trimming", options: { true: "Trimmed" } },
  start: { label: "From", placeholder: "YYYY-MM-DD" },
  end: { label: "To", placeholder: "YYYY-MM-DD" },
};

export function CallsPage({ view }) {
  const filters = Object.fromEntries(Object.keys(FILTERS).flatMap((name) => (view[name] ? [[name, view[name]]] : [])));
  const cursors = view.cursor ?? []; // of each page before this one, so that there is a way back
  const from = useRoute("calls", { ...filters, cursor: cursors.at(-1), limit: PAGE_CALLS });
  const columns = [
    CALL_COLUMNS.time,
    {
      title: isTeamView ? "User" : "Team and user",
      kind: "who",
      cell: (call) =>
        html`${!isTeamView && call.team && html`<${Name} name=${call.team} href=${linkWith({ team: call.team, cursor: null })} />`}${" "}
          ${call.user && html`<span class="quiet"><${Name} name=${call.user} href=${linkWith({ user: call.user, cursor: null })} /></span>`}`,
    },
    { title: "Model", kind: "model", cell: (call) => html`<bdi>${call.model ?? call.route}</bdi>` },
    ...["outcome", "input", "output", "cost"].map((name) => CALL_COLUMNS[name]),
  ];
  return html`<${PageHead} title="Calls"><${Lookup} /><//>
    <section class="card stack" aria-label="Filters">
      <${Filters} filters=${filters} />
      <${Chips} filters=${filters} />
      <${Shortcuts} team=${filters.team} />
    </section>
    <${Panel}
      id="calls" title="Newest first" hint="Times are in ${useHealth().timezone}" from=${from}
      actions=${html`<button type="button" class="small" onClick=${reloadAll}>Refresh</button>`}
    >
      ${({ calls, next, notes }) =>
        html`${calls.length
            ? html`<div class="calls"><${Table} columns=${columns} rows=${calls} /></div>`
            : Object.keys(filters).length
              ? html`<${Empty} title="No call matches">Names must match exactly. Remove a filter to see more.<//>`
              : html`<${Empty} title="No calls yet">A call appears here within two seconds of its end.<//>`}
          <${Notes} notes=${notes} />
          <${Steps}
            back=${["Newer", cursors.length > 0 && { cursor: cursors.slice(0, -1) }]}
            forward=${["Older", next && { cursor: [...cursors, next] }]}
          >Page ${count(cursors.length + 1)}<//>`}
    <//>`;
}

function Lookup() {
  function open(event) {
    event.preventDefault();
    location.assign(linkTo("call", { id: new FormData(event.target).get("id").trim() }));
  }
  return html`<form class="lookup" onSubmit=${open}>
    <input name="id" required aria-label="Request id" placeholder="Request id" autocomplete="off" /><button>Open</button>
  </form>`;
}

function Filters({ filters }) {
  const form = useRef();
  // The fields follow the address, as after Back. The one for tags adds to those that are there.
  useLayoutEffect(() => {
    for (const name of Object.keys(FILTERS)) form.current.elements[name].value = name === "tag" ? "" : (filters[name] ?? "");
  }, [JSON.stringify(filters)]);
  function apply(event) {
    event.preventDefault();
    const typed = Object.fromEntries([...new FormData(form.current)].map(([name, value]) => [name, value.trim()]));
    changeView({ ...typed, tag: [...new Set([...(filters.tag ?? []), typed.tag])], cursor: null });
  }
  const field = ([name, { label, options, placeholder }]) =>
    html`<div class="field">
      <label for="filter-${name}">${label}</label>
      ${options
        ? html`<select id="filter-${name}" name=${name} onChange=${(event) => event.target.form.requestSubmit()}>
            <option value="">Any</option>
            ${Object.entries(options).map(([value, text]) => html`<option value=${value}>${text}</option>`)}
          </select>`
        : html`<input id="filter-${name}" name=${name} placeholder=${placeholder} autocomplete="off" />`}
    </div>`;
  const entries = Object.entries(FILTERS);
  return html`<form class="filters" ref=${form} onSubmit=${apply}>
    <div class="fields">${entries.filter(([, { isCommon }]) => isCommon).map(field)}</div>
    <button class="primary">Filter</button>
    <details>
      <summary class="quiet">More filters</summary>
      <div class="fields">${entries.filter(([, { isCommon }]) => !isCommon).map(field)}</div>
    </details>
  </form>`;
}

function Chips({ filters }) {
  const chips = Object.entries(filters).flatMap(([name, values]) =>
    [values].flat().map((value, _, all) => {
      const { label, options } = FILTERS[name];
      const text = `${label}: ${options?.[value] ?? value}`;
      const href = linkWith({ [name]: all.filter((other) => other !== value), cursor: null });
      return html`<a class="chip" href=${href} aria-label="Remove the filter ${text}"><bdi>${text}</bdi></a>`;
    }),
  );
  return chips.length > 0 && html`<div class="controls">${chips}<a class="quiet" href=${linkTo("calls")}>Clear all</a></div>`;
}

/** This month's refusals, failures and trims, grouped, each as a filter. */
function Shortcuts({ team }) {
  const { days } = usePeriod({});
  const groups = useReport("incidents", { team, ...days, size: 6 }).data?.groups ?? [];
  const shortcut = (group) =>
    html`<a href=${linkTo("calls", { ...incidentFilter(group), ...days })}>
      <${IncidentTag} kind=${group.kind} />${!isTeamView && html`<bdi>${group.team}</bdi>`}<span class="quiet">${count(group.calls)}</span>
    </a>`;
  return groups.length > 0 && html`<div class="shortcuts"><span class="label">This month</span>${groups.map(shortcut)}</div>`;
}
