// "Try it": a form made from the spec, whose event is predicted at every change.

import { ask, singly, why } from "./api.js";
import { byId, html, name, show } from "./dom.js";
import { showInvitation, showNoPrediction, showOutcome } from "./outcome.js";

const PLACEHOLDERS = {
  text: "Type a message…",
  tokens: "Tokens, with commas between them",
  category: "category",
  binned: "number",
  number: "number",
};

const form = byId("fields");
let fields = [];
let classes = [];

export function showTrial(overview) {
  const isWide = ([, { type }]) => Number(type === "text" || type === "tokens");
  const wanted = Object.entries(overview.spec.fields).sort((a, b) => isWide(b) - isWide(a));
  if (JSON.stringify(wanted) !== JSON.stringify(fields)) {
    fields = wanted;
    form.replaceChildren(...fields.map(control));
  }
  classes = Object.keys(overview.classes);
  predict();
}

/** Offer each category field's commonest values. */
export function showChoices(choices) {
  const lists = Object.entries(choices).map(([field, values]) =>
    html("datalist", { id: listOf(field) }, values.map((value) => html("option", { value }))),
  );
  show(byId("choices"), lists);
}

const listOf = (field) => `choices-${encodeURIComponent(field)}`;

function control([field, { type }]) {
  const common = { "aria-label": field, placeholder: PLACEHOLDERS[type], spellcheck: false };
  if (type === "text") {
    const box = html("textarea", { ...common, rows: 2, dir: "auto" });
    return html("label.wide", fields.length > 1 && html("span", name(field)), box);
  }
  const box = html("input", { ...common, ...(type === "category" && { list: listOf(field) }) });
  return html(type === "tokens" ? "label.wide" : "label", html("span", name(field)), box);
}

/** Give the form's event, or null if it is blank. A blank field is a missing one. */
function typedEvent() {
  const filled = fields.flatMap(([field, { type }], place) => {
    const { value } = form.elements[place];
    if (!value.trim()) return [];
    const tokens = () => value.split(",").map((token) => token.trim()).filter(Boolean);
    return [[field, type === "tokens" ? tokens() : value]];
  });
  return filled.length ? Object.fromEntries(filled) : null;
}

const predict = singly(async () => {
  const event = typedEvent();
  if (!event) return showInvitation(classes, fields);
  try {
    showOutcome(await ask("trial", event), fields.length > 1);
  } catch (error) {
    showNoPrediction(why(error));
  }
});

form.addEventListener("input", predict);
form.addEventListener("submit", (event) => event.preventDefault());
