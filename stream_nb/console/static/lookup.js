// One token's counts by class, with the redis-cli command that reads the chosen one.

import { ask, singly, why } from "./api.js";
import { bar, byId, hint, html, name, show } from "./dom.js";
import { counted, sentence, whole } from "./format.js";

const ROWS = 100;
const UNCOUNTED = "keeps a mean and a spread, not counts.";

const input = byId("token");
const results = byId("counts");
let classes = new Map();
let numberFields = [];
let asked = { token: input.value }; // A chip gives a field too, and line breaks that the box drops.
let chosen = null;

export function showLookup(overview) {
  classes = new Map(Object.entries(overview.classes));
  const { fields } = overview.spec;
  numberFields = Object.keys(fields).filter((field) => fields[field].type === "number");
  lookUp();
}

const lookUp = singly(async () => {
  const { token, field } = asked;
  if (!token.trim()) {
    return show(results, hint("Type one, or choose any token on this page, to see its counts."));
  }
  if (numberFields.includes(field)) {
    return show(results, hint("“", name(field), `” is a number field, which ${UNCOUNTED}`));
  }
  try {
    const fields = await ask(`counts?${new URLSearchParams({ token })}`);
    const aside = numberFields.length > 0 && ` A number field ${UNCOUNTED}`;
    const unknown = hint("The model has no count of “", name(token), "”.", aside);
    show(results, fields.length ? fields.map(countsIn) : unknown);
  } catch (error) {
    show(results, html("p.error", sentence(why(error))));
  }
});

function countsIn({ field, feature, counts }) {
  const selected = counts.find(({ label }) => label === chosen) ?? counts[0];
  const row = ({ label, count }) => {
    const events = classes.has(label) && html("span.muted", ` / ${whole(classes.get(label))}`);
    return html(
      "button",
      { type: "button", "data-label": label, "aria-pressed": label === selected.label },
      name(label),
      html("span.number", whole(count), events),
      bar(count / counts[0].count),
    );
  };
  const where = `: counted in ${counted(counts.length, "class", "classes")}`;
  return html(
    "div",
    html("h3.muted.small", "“", name(feature), "” in ", name(field), where),
    html("ol.shares", counts.slice(0, ROWS).map((count) => html("li", row(count)))),
    selected.command && html("pre", selected.command),
  );
}

input.addEventListener("input", () => {
  asked = { token: input.value };
  lookUp();
});

results.addEventListener("click", ({ target }) => {
  chosen = target.closest("[data-label]")?.dataset.label ?? chosen;
  lookUp();
});

document.addEventListener("click", async ({ target }) => {
  const chip = target.closest("[data-token]");
  if (!chip) return;
  asked = { ...chip.dataset };
  input.value = asked.token;
  await lookUp();
  results.parentElement.scrollIntoView({ block: "nearest" });
});
