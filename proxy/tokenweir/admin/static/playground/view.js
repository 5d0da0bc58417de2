// The playground's settings, which live in the address. What was pasted never does.

import { queryString } from "../api.js";
import { useEffect, useState } from "../ui.js";

const NAMES = ["team", "limit", "too_long", "read_as", "api", "shown", "ids", "example"];

/** The view, and a function that changes some of it. A setting that is not chosen is "". */
export function useView(firstModels) {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);

  function change(changes) {
    const { models, ...rest } = { ...read(location.hash, firstModels), ...changes };
    const chosen = models.join() === firstModels.join() ? {} : { model: models, no_models: !models.length };
    const query = queryString({ ...chosen, ...rest });
    history.replaceState(null, "", query ? `#${query}` : location.pathname);
    setHash(location.hash);
  }
  return [read(hash, firstModels), change];
}

function read(hash, firstModels) {
  const query = new URLSearchParams(hash.slice(1));
  const models = query.has("model") || query.has("no_models") ? [...new Set(query.getAll("model"))] : firstModels;
  return { models, ...Object.fromEntries(NAMES.map((name) => [name, query.get(name) ?? ""])) };
}
