// Where one team's or organization's budgets stand, and topping them up.

import { call } from "../api.js";
import { Bar, Tag } from "../components.js";
import { count, duration, exactUsd, percent, roundUsd, usd } from "../format.js";
import { useHealth } from "../shell.js";
import { html } from "../ui.js";
import { linkTo } from "./address.js";
import { openAction } from "./dialogs.js";
import { Name, Time, To, useCallsLink } from "./parts.js";

const ENFORCEMENTS = { soft: "soft limit", observe: "observed only" };
// Commas are taken only between thousands, since "1,5" could mean one and a half.
const AMOUNT_PATTERN = String.raw`\s*\$?((\d{1,3}(,\d{3})+|\d+)(\.\d+)?|\.\d+)\s*`;

const amountOf = (unit, amount, inUsd = usd) => (unit === "usd" ? inUsd(amount) : `${count(amount)} tokens`);
const periodOf = ({ per }) => (per === "total" ? "in total" : `per ${per}`);
const hasOwnName = ({ name, unit }) => !name.startsWith(`${unit}-per-`);
export const shareOf = ({ spent, limit }) => (Number(limit) ? spent / limit : 1);
export const spentOfLimit = ({ unit, spent, limit }) =>
  `${unit === "usd" ? usd(spent) : count(spent)} of ${amountOf(unit, limit, roundUsd)}`;
export const memberLabel = ({ member, each }) => member || `Calls that name no ${each}`;

export const StateTag = ({ state }) =>
  state !== "ok" && html`<${Tag} tone=${state}>${state === "spent" ? "Spent" : "Nearly spent"}<//>`;

/** `owner` is as `console/balances` gives it. */
export function Balances({ owner }) {
  if (!owner.budgets.length && !owner.member_budgets.length) return html`<p class="quiet">No budget of its own.</p>`;
  return html`<ul class="rows">
    ${owner.budgets.map(
      (budget) =>
        html`<li class="budget">
          <${BudgetHead} budget=${budget} status=${budget} />
          <${Balance} owner=${owner} status=${budget} />
          <${Reset} status=${budget} />
        </li>`,
    )}
    ${owner.member_budgets.map((budget) => html`<${Members} owner=${owner} budget=${budget} />`)}
  </ul>`;
}

function BudgetHead({ budget, status }) {
  const terms = budget.each
    ? `${amountOf(budget.unit, budget.limit, roundUsd)} ${periodOf(budget)} for each ${budget.each}`
    : `${budget.unit === "usd" ? "Dollars" : "Tokens"} ${periodOf(budget)}`;
  const facts = [hasOwnName(budget) && terms, ENFORCEMENTS[budget.enforcement]];
  return html`<div class="row">
    <h3><bdi>${hasOwnName(budget) ? budget.name : terms}</bdi></h3>
    <span class="quiet">${facts.filter(Boolean).join(" · ")}</span>
    ${status && html`<span class="end"><${StateTag} state=${status.state} /></span>`}
  </div>`;
}

function Members({ owner, budget }) {
  const { sees_calls: seesCalls, can_act: canAct } = useHealth();
  const [fullest] = budget.members;
  return html`<li class="budget">
    <${BudgetHead} budget=${budget} status=${fullest} />
    ${budget.members.map((status) => html`<${Balance} key=${status.member} owner=${owner} status=${status} />`)}
    ${!fullest &&
    html`<p class="quiet">${seesCalls ? `No ${budget.each} has spent from it yet.` : "Its balances are shown only to a key for reports."}</p>`}
    <div class="row">
      ${fullest && html`<${Reset} status=${fullest} />`}
      ${canAct && html`<button type="button" class="link quiet end" onClick=${() => changeLimit(owner, budget, 1)}>Top up any ${budget.each}…</button>`}
    </div>
  </li>`;
}

function Balance({ owner, status }) {
  const { unit, spent, held, limit, topped_up: toppedUp, each, member } = status;
  const team = owner.kind === "team" ? owner.name : null;
  const filters = { team, ...(each && { [each]: member }), start: status.starts_at };
  const calls = useCallsLink()(filters);
  const href = team && (member || !each) ? calls : undefined;
  const facts = [
    !each && limit - spent > 0 && `${amountOf(unit, limit - spent)} left`,
    Number(held) && `${amountOf(unit, held)} held`,
    Number(toppedUp) && `${amountOf(unit, toppedUp)} topped up`,
  ];
  const share = shareOf(status);
  const page = href && each === "session" ? linkTo("session", { team, session: member }) : href;
  return html`<div class="balance ${status.state}">
    <div class="row">
      ${each && html`<${Name} name=${memberLabel(status)} href=${page} />`}
      <${To} class=${each ? "quiet" : "amount"} href=${href}>${spentOfLimit(status)}<//>
      <span class="quiet">${facts.filter(Boolean).join(" · ")}</span>
    </div>
    <strong class="toned">${percent(share)}</strong>
    <${Bar} share=${share} heldShare=${held / limit} />
    ${useHealth().can_act &&
    html`<div class="controls">
      ${Number(toppedUp) > 0 && html`<button type="button" class="small" onClick=${() => changeLimit(owner, status, -1)}>Take back</button>`}
      <button type="button" class="small" onClick=${() => changeLimit(owner, status, 1)}>Top up</button>
    </div>`}
  </div>`;
}

const Reset = ({ status: { resets_at: at } }) =>
  html`<p class="quiet">
    ${at ? html`Resets in ${duration(Date.parse(at) - Date.now())}, on <${Time} at=${at} hasZone />` : "Never resets"}
  </p>`;

export const TopUps = ({ changes }) =>
  changes.length > 0 &&
  html`<div class="top-ups">
    <h3>Latest top-ups</h3>
    <ol>
      ${changes.map(
        ({ time, budget, member, unit, amount, reason }) =>
          html`<li class="row">
            <strong>${amount < 0 ? "−" : "+"}${amountOf(unit, Math.abs(amount), exactUsd)}</strong>
            <span class="quiet">${[budget, member, reason].filter(Boolean).map((text, at) => html`${at > 0 && " · "}<bdi>${text}</bdi>`)}</span>
            <span class="quiet end"><${Time} at=${time} /></span>
          </li>`,
      )}
    </ol>
  </div>`;

/** `budget` is one balance, or a budget with `each` whose member is yet to be named. `sign` is 1 or -1. */
function changeLimit(owner, budget, sign) {
  const { name, unit, each } = budget;
  const asksForMember = Boolean(each) && budget.member === undefined;
  const plain = (values) => values.amount.replace(/[\s$,]/g, "");
  const exact = (amount) => amountOf(unit, amount, exactUsd);
  const memberIn = (values) => (asksForMember ? values.member.trim() : budget.member);
  const until = budget.per === "total" ? "for good" : `until this ${budget.per} ends`;
  openAction({
    title: sign > 0 ? "Top up a budget" : "Take back a top-up",
    isDestructive: sign < 0,
    fields: html`<p class="quiet">
        <bdi>${name}</bdi> of ${owner.kind} <bdi>${owner.name}</bdi>
        ${!asksForMember && html`${each && html`, for <bdi>${memberLabel(budget)}</bdi>,`} has used ${spentOfLimit(budget)}`}.
      </p>
      ${asksForMember && html`<label class="field">Name of the ${each}<input name="member" required autocomplete="off" /></label>`}
      <label class="field">
        Amount in ${unit === "usd" ? "dollars" : "tokens"}
        <input
          name="amount" required inputmode="decimal" autocomplete="off" pattern=${AMOUNT_PATTERN}
          title="A number, such as 25 or 1,000.50" defaultValue=${sign < 0 ? budget.topped_up : ""}
        />
      </label>
      <label class="field">Reason (optional)<input name="reason" maxlength="500" autocomplete="off" /></label>`,
    question: (values) =>
      html`${sign > 0 ? "Add" : "Take"} <strong>${exact(plain(values))}</strong> ${sign > 0 ? "to" : "back from"}${" "}
        <bdi>${name}</bdi> of ${owner.kind} <strong><bdi>${owner.name}</bdi></strong>
        ${each && html`, for <strong><bdi>${memberLabel({ each, member: memberIn(values) })}</bdi></strong>`}?${" "}
        ${asksForMember
          ? `It lasts ${until}.`
          : `The limit goes from ${exact(budget.limit)} to ${exact(Number(budget.limit) + sign * plain(values))} ${until}.`}`,
    verb: (values) => `${sign > 0 ? "Add" : "Take back"} ${exact(plain(values))}`,
    async act(values) {
      const body = { budget: name, amount: `${sign < 0 ? "-" : ""}${plain(values)}`, member: memberIn(values), reason: values.reason };
      const status = await call(`${owner.kind}s/${encodeURIComponent(owner.name)}/top-ups`, { body });
      return html`<p>The limit is now <strong>${exact(status.limit)}</strong>.</p>`;
    },
  });
}
