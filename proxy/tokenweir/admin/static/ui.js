// Preact, with htm's templates in place of JSX. A string in a template only ever becomes text, never markup.

import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export const html = htm.bind(h);
export { createContext, render } from "./vendor/preact.js";
export { useContext, useEffect, useId, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
