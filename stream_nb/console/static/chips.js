// A row of tokens, each a button that looks it up. The row is one stop for Tab; arrows move in it.

import { html, name } from "./dom.js";

export const VECTOR = "<vector>"; // stands for all that a vector, or a text's embedding, says

const STEPS = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" };
const GROUPS = { grams: "letters", skips: "nearby", starts: "opens with" }; // those that `rich` adds
const MARKERS = /^(<s> )?(.*?)( <\/s>)?$/s; // A pair can hold the start or the end of a text.

/** A feature's field is named, unless it is `onlyField`. `aside` gives any muted text that follows. */
export function chips(features, { label, onlyField, aside = () => "" }) {
  const buttons = features.map((item, place) =>
    html(
      "button.chip",
      {
        type: "button",
        "data-field": item.field,
        "data-token": item.feature,
        tabindex: place ? -1 : 0,
      },
      item.field !== onlyField && html("span.muted", source(item.field, onlyField), " "),
      spelled(item.feature),
      html("span.muted", aside(item)),
    ),
  );
  return html("div.chips", { role: "toolbar", "aria-label": label }, buttons);
}

function source(field, onlyField) {
  const [, own, group] = field.match(/^(.*) \((grams|skips|starts)\)$/s) ?? [null, field];
  return [own !== onlyField && name(own), group && ` ${GROUPS[group]}`];
}

function spelled(feature) {
  if (feature === VECTOR) return html("i", "as a whole");
  const [, start, words, end] = feature.match(MARKERS);
  return [start && html("i.muted", "start "), name(words), end && html("i.muted", " end")];
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches(".chip") && event.key in STEPS && !event.altKey) {
    event.preventDefault();
    event.target[STEPS[event.key]]?.focus();
  }
});
