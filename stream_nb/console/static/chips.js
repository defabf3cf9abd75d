// A row of tokens, each a button that looks it up. The row is one stop for Tab; arrows move in it.

import { html, name } from "./dom.js";

const STEPS = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" };

/** `aside` gives the muted text that follows a token, if any. */
export function chips(features, { label, withFields, aside = () => "" }) {
  const buttons = features.map((item, place) =>
    html(
      "button.chip",
      { type: "button", "data-token": item.feature, tabindex: place ? -1 : 0 },
      withFields && html("span.muted", name(item.field), " "),
      name(item.feature),
      html("span.muted", aside(item)),
    ),
  );
  return html("div.chips", { role: "toolbar", "aria-label": label }, buttons);
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches(".chip") && event.key in STEPS && !event.altKey) {
    event.preventDefault();
    event.target[STEPS[event.key]]?.focus();
  }
});
