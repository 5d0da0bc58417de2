// A team's keys, and issuing and revoking them.

import { call } from "../api.js";
import { Empty, Tag } from "../components.js";
import { useHealth } from "../shell.js";
import { html, useState } from "../ui.js";
import { openAction } from "./dialogs.js";
import { Ago, Name, Panel, Time, useCallsLink, useReport } from "./parts.js";

const DAY_MS = 86_400_000;
const LIFETIMES = { "": "Never", 7: "In 7 days", 30: "In 30 days", 90: "In 90 days", 365: "In a year" };

const keysRoute = (team) => `teams/${encodeURIComponent(team)}/keys`;

export function Keys({ team }) {
  const from = useReport("keys", { team });
  const { can_act: canAct } = useHealth();
  const callsLink = useCallsLink();
  const row = (key) =>
    html`<li key=${key.id} class="key">
      <div>
        <div class="row">
          <strong><${Name} name=${key.name || "Not named"} href=${key.name && callsLink({ team, key: key.name })} /></strong>
          ${key.reports && html`<${Tag} tone="ok">Reports<//>`} ${key.expired && html`<${Tag} tone="bad">Expired<//>`}
        </div>
        <p class="quiet">${key.created_at ? html`<${Lifetime} of=${key} />` : "In the configuration file"}</p>
      </div>
      ${canAct && key.id && html`<button type="button" class="small" aria-label="Revoke ${key.name}" onClick=${() => revoke(team, key)}>Revoke</button>`}
    </li>`;
  const issuer = canAct && from.data?.takes_keys && html`<button type="button" class="small" onClick=${() => issue(team)}>Issue a key</button>`;
  return html`<${Panel} id="keys" title="Keys" actions=${issuer} from=${from}>
    ${({ keys }) =>
      keys.length
        ? html`<ul class="rows">${keys.map(row)}</ul>`
        : html`<${Empty} title="No keys">This team has none in the configuration, and none was issued.<//>`}
  <//>`;
}

const Lifetime = ({ of: key }) =>
  html`Issued <${Time} at=${key.created_at} /> · ${key.last_used_at ? html`used <${Ago} at=${key.last_used_at} />` : "never used"}
    ${key.expires_at && html` · ${key.expired ? "ended" : "ends"} <${Time} at=${key.expires_at} />`}`;

function issue(team) {
  openAction({
    title: "Issue a key",
    fields: html`<label class="field">Name<input name="name" required maxlength="64" autocomplete="off" /></label>
      <label class="field">
        Expires
        <select name="days">
          ${Object.keys(LIFETIMES).toSorted((a, b) => a - b).map((days) => html`<option value=${days}>${LIFETIMES[days]}</option>`)}
        </select>
      </label>
      <label class="check"><input type="checkbox" name="reports" />May see users, sessions and single calls</label>`,
    question: ({ name, days, reports }) =>
      html`Issue the key <strong><bdi>${name.trim()}</bdi></strong> to team <strong><bdi>${team}</bdi></strong>?${" "}
        It can spend from the team's budgets${reports && ", and see its users, sessions and calls"}.${" "}
        ${days ? `It expires ${LIFETIMES[days].toLowerCase()}.` : "It never expires."}`,
    verb: () => "Issue the key",
    async act({ name, days, reports }) {
      const expiresAt = days ? new Date(Date.now() + days * DAY_MS).toISOString() : null;
      const { key } = await call(keysRoute(team), { body: { name: name.trim(), expires_at: expiresAt, reports: Boolean(reports) } });
      return html`<${NewKey} secret=${key} />`;
    },
  });
}

function NewKey({ secret }) {
  const [isCopied, setCopied] = useState(false);
  // Browsers offer the clipboard only over HTTPS and on loopback.
  const copy = () => navigator.clipboard.writeText(secret).then(() => setCopied(true));
  return html`<p>Copy the key now. It is not stored, so it cannot be shown again.</p>
    <div class="secret">
      <input readonly aria-label="The new key" value=${secret} onFocus=${(event) => event.target.select()} />
      ${navigator.clipboard && html`<button type="button" onClick=${copy}>${isCopied ? "Copied" : "Copy"}</button>`}
    </div>`;
}

function revoke(team, { name, id }) {
  openAction({
    title: "Revoke a key",
    isDestructive: true,
    question: () =>
      html`Revoke the key <strong><bdi>${name}</bdi></strong> of team <strong><bdi>${team}</bdi></strong>, whose id is${" "}
        <code>${id}</code>? Calls with it will be refused. This cannot be undone.`,
    verb: () => "Revoke the key",
    async act() {
      await call(`${keysRoute(team)}/${encodeURIComponent(name)}`, { method: "DELETE", query: { id } });
      return html`<p>The key is revoked.</p>`;
    },
  });
}
