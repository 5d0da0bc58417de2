// The parts that several of the console's pages use.

import { Card } from "../components.js";
import { count, duration } from "../format.js";
import { Loaded, useRoute } from "../loading.js";
import { useHealth } from "../shell.js";
import { html, useEffect, useRef, useState } from "../ui.js";
import { changeView, linkTo, replaceView } from "./address.js";

const REFRESH_MS = 60_000;
const TYPING_PAUSE_MS = 250;

/** A route of the console, which is read again every minute. */
export const useReport = (name, query) => useRoute(`console/${name}`, query, { refreshMs: REFRESH_MS });

/** A function that gives the address of some calls, or undefined for a viewer who may not see calls. */
export function useCallsLink() {
  const { sees_calls: seesCalls, has_history: hasHistory } = useHealth();
  return (filters) => (seesCalls && hasHistory ? linkTo("calls", filters) : undefined);
}

export function PageHead({ title, about, children }) {
  useEffect(() => void (document.title = `${title} · tokenweir`), [title]);
  return html`<header class="page-head">
    <div><h1><bdi>${title}</bdi></h1>${about && html`<p class="quiet about">${about}</p>`}</div>
    <div class="controls">${children}</div>
  </header>`;
}

/** `Loaded`, which keeps its height while it loads again, so that the page does not jump. */
export function Steady(props) {
  const box = useRef();
  const isLoading = !props.from.data && !props.from.error;
  const minHeight = isLoading && box.current ? `${box.current.offsetHeight}px` : "";
  return html`<div class="stack" ref=${box} style=${{ minHeight }}><${Loaded} ...${props} /></div>`;
}

/** A card that shows `children(data)` of a route. */
export const Panel = ({ from, children, ...card }) =>
  html`<${Card} ...${card}><${Steady} from=${from} what="This">${children}<//><//>`;

/** Stands in for cards that need the history, where it is off. */
export const NeedsHistory = ({ children }) => (useHealth().has_history ? children : null);

/** A link, or plain text where there is nowhere to go. */
export const To = ({ href, children, ...rest }) =>
  href ? html`<a href=${href} ...${rest}>${children}</a>` : html`<span ...${rest}>${children}</span>`;

/** Text that a caller chose. It cannot change the direction of the text around it. */
export const Name = ({ name, href }) => html`<${To} href=${href}><bdi>${name}</bdi><//>`;

export const More = ({ href, children }) => href && html`<a class="more" href=${href}>${children}</a>`;

/** An instant in the proxy's time zone, whose days the totals follow. */
export function Time({ at, hasSeconds, hasZone }) {
  const { timezone, today } = useHealth();
  const text = new Date(at).toLocaleString("en-US", {
    timeZone: timezone,
    timeZoneName: hasZone ? "short" : undefined,
    year: at.startsWith(today.slice(0, 4)) ? undefined : "numeric",
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: hasSeconds ? "2-digit" : undefined,
    hourCycle: "h23",
  });
  return html`<time datetime=${at}>${text}</time>`;
}

export function Ago({ at }) {
  const ageMs = Date.now() - Date.parse(at);
  return html`<time datetime=${at}>${ageMs < 60_000 ? "just now" : `${duration(ageMs)} ago`}</time>`;
}

/** How spend compares with an earlier period's. */
export function Trend({ now, before }) {
  if (!Number(before)) return html`<span class="trend plain">${Number(now) ? "new" : "–"}</span>`;
  const change = Math.round((now / before - 1) * 100);
  const tone = change >= 20 ? "near" : change <= -20 ? "good" : "plain";
  return html`<span class="trend ${tone}">${change > 0 ? "+" : change < 0 ? "−" : ""}${count(Math.abs(change))}%</span>`;
}

export function Search({ label, value = "" }) {
  const [typed, setTyped] = useState(null);
  useEffect(() => {
    if (typed === null) return;
    const timer = setTimeout(() => replaceView({ search: typed, page: null }), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  useEffect(() => setTyped((text) => (text === value ? null : text)), [value]);
  return html`<input
    class="search" type="search" aria-label=${label} placeholder=${label} autocomplete="off" maxlength="200"
    value=${typed ?? value} onInput=${(event) => setTyped(event.target.value)}
  />`;
}

/** Each of `back` and `forward` is a label and the change to the view, or null at that end. */
export function Steps({ back, forward, children }) {
  function turn(event, changes) {
    // The buttons go while the next page loads, and the focus would go with them.
    const list = event.target.closest(".card, main");
    list.focus({ preventScroll: true });
    if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
    changeView(changes);
  }
  const button = ([label, changes]) =>
    html`<button type="button" class="small" disabled=${!changes} onClick=${(event) => turn(event, changes)}>${label}</button>`;
  if (!back[1] && !forward[1]) return null;
  return html`<nav class="pager" aria-label="Pages of this list">
    <span class="quiet">${children}</span>${button(back)}${button(forward)}
  </nav>`;
}

export const Pager = ({ of: { page, pages, found } }) =>
  html`<${Steps}
    back=${["Previous", page > 1 && { page: page - 1 }]}
    forward=${["Next", page < pages && { page: page + 1 }]}
  >Page ${count(page)} of ${count(pages)} · ${count(found)} in all<//>`;
