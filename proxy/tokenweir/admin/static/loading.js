// Reading a route into a component, with its loading and error states.

import { call, queryString } from "./api.js";
import { Failure, Loading } from "./components.js";
import { html, useEffect, useState } from "./ui.js";

const CHANGED = "tokenweir-changed";

/** Makes everything on the page read its route again, as after a top-up. */
export const reloadAll = () => dispatchEvent(new Event(CHANGED));

/**
 * A route's `data` or `error`. Both are undefined while it loads.
 * An answer is kept with its address, so one team's figures never show under another's name.
 */
export function useRoute(route, query = {}, { refreshMs, timeoutMs } = {}) {
  const address = `${route}?${queryString(query)}`;
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    let controller, timer;
    async function load() {
      stop();
      const { signal } = (controller = new AbortController());
      const result = await call(route, { query, signal, timeoutMs }).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (signal.aborted) return;
      setAnswer({ address, ...result });
      schedule();
    }
    function schedule() {
      if (refreshMs) timer = setTimeout(() => (document.hidden ? schedule() : load()), refreshMs);
    }
    function stop() {
      controller?.abort();
      clearTimeout(timer);
    }
    load();
    addEventListener(CHANGED, load);
    return () => {
      stop();
      removeEventListener(CHANGED, load);
    };
  }, [address]);
  return answer.address === address ? answer : {};
}

/** Shows `children(data)` once `from`, a result of `useRoute`, has its data. */
export function Loaded({ from, what, children }) {
  if (from.error) return html`<${Failure} title="${what} could not be loaded" error=${from.error} retry=${reloadAll} />`;
  return from.data ? children(from.data) : html`<${Loading} />`;
}
