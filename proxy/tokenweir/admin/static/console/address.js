// The view is the part of the address after "#", such as "#/team?team=search&by=user".

import { isTeamView, queryString } from "../api.js";
import { useEffect, useState } from "../ui.js";

const REPEATABLE = ["tag", "cursor"];

function currentView() {
  const [, page, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const given = new URLSearchParams(search);
  const values = [...given].map(([name, value]) => [name, REPEATABLE.includes(name) ? given.getAll(name) : value]);
  return { page, view: Object.fromEntries(values) };
}

/** The `page` that the address names, and the `view` that holds its parameters. */
export function useAddress() {
  const [address, setAddress] = useState(currentView);
  useEffect(() => {
    const follow = () => setAddress(currentView());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address;
}

/** In a team's own console, the key names the team, and its page is the first. */
export function linkTo(page, view = {}) {
  const search = queryString(isTeamView ? { ...view, team: null } : view);
  return `#/${isTeamView && page === "team" ? "" : page}${search && `?${search}`}`;
}

export function linkWith(changes) {
  const { page, view } = currentView();
  return linkTo(page, { ...view, ...changes });
}

export const changeView = (changes) => location.assign(linkWith(changes));

/** For typing, which should not leave a step for the Back button at each letter. */
export const replaceView = (changes) => location.replace(linkWith(changes));

/** The filter that finds the calls of one team, model, key, user, session or value of a tag. */
export const filterFor = (by, name) => (by.startsWith("tag:") ? { tag: `${by.slice(4)}=${name}` } : { [by]: name });
