// Asking the server about a paste, again after each change.

import { call } from "../api.js";
import { useEffect, useState } from "../ui.js";

const PAUSE_MS = 200; // in typing
const STALE_MS = 900;

/**
 * The `data` or `error` for this text and question; neither while it loads.
 * So that the page does not jump at each key, the last answer stays for a moment, marked `isStale`.
 */
export function useAnswer(text, question) {
  const [answer, setAnswer] = useState({});
  const [tries, setTries] = useState(0);
  const asked = JSON.stringify([question, tries]);
  useEffect(() => {
    if (!text) return setAnswer({});
    const controller = new AbortController();
    const giveUpOnLast = setTimeout(() => setAnswer({}), STALE_MS);
    const ask = setTimeout(async () => {
      const result = await call("playground", { body: { ...question, text }, signal: controller.signal }).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (controller.signal.aborted) return;
      clearTimeout(giveUpOnLast);
      setAnswer({ text, asked, ...result });
    }, PAUSE_MS);
    return () => {
      controller.abort();
      [ask, giveUpOnLast].forEach(clearTimeout);
    };
  }, [text, asked]);
  const isStale = Boolean(text) && (answer.text !== text || answer.asked !== asked);
  return { data: answer.data, error: answer.error, isStale, retry: () => setTries(tries + 1) };
}
