// One token's counts by class, with the redis-cli command that reads the chosen one.

import { ask, singly, why } from "./api.js";
import { bar, byId, hint, html, name, show } from "./dom.js";
import { counted, sentence, whole } from "./format.js";

const ROWS = 100;

const input = byId("token");
const results = byId("counts");
let classes = new Map();
let hasNumbers = false;
let chosen = null;

export function showLookup(overview) {
  classes = new Map(Object.entries(overview.classes));
  hasNumbers = Object.values(overview.spec.fields).some(({ type }) => type === "number");
  lookUp();
}

const lookUp = singly(async () => {
  const token = input.value;
  if (!token.trim()) {
    return show(results, hint("Type one, or choose any token on this page, to see its counts."));
  }
  try {
    const fields = await ask(`counts?${new URLSearchParams({ token })}`);
    const aside = hasNumbers && " A number field keeps a mean and a spread, not counts.";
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

input.addEventListener("input", lookUp);

results.addEventListener("click", ({ target }) => {
  chosen = target.closest("[data-label]")?.dataset.label ?? chosen;
  lookUp();
});

document.addEventListener("click", async ({ target }) => {
  const chip = target.closest("[data-token]");
  if (!chip) return;
  input.value = chip.dataset.token;
  await lookUp();
  results.parentElement.scrollIntoView({ block: "nearest" });
});
