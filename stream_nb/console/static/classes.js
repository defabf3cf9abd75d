// The table of classes, largest first, with the tokens that tell each from the others.

import { chips } from "./chips.js";
import { bar, byId, hint, html, name, show } from "./dom.js";
import { counted, roundPercent, whole } from "./format.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const FEW = 6;

let overview = null;
let telling = new Map();
let limit = FIRST_ROWS;

export function showClasses(current) {
  overview = current;
  draw();
}

export function showTelling(byClass) {
  telling = new Map(Object.entries(byClass));
  draw();
}

const plain = (text) => text.toLowerCase().replaceAll("_", " ");

function draw() {
  const all = Object.entries(overview.classes).sort(([, a], [, b]) => b - a);
  const filter = byId("filter");
  const found = all.filter(([label]) => plain(label).includes(plain(filter.value.trim())));
  const tested = new Map(Object.entries(overview.quality?.classes ?? {}));
  const rows = found
    .slice(0, limit)
    .map(([label, events]) => row(label, events, all[0][1], tested.get(label)));
  byId("classes").parentElement.classList.toggle("long", all.length > FEW);
  filter.hidden = all.length <= FIRST_ROWS && !filter.value;
  show(byId("classes"), rows.length ? table(rows) : hint("No class has that in its name."));

  const left = found.length - rows.length;
  const more = left > MORE_ROWS ? `${MORE_ROWS} more of` : "all";
  byId("more").hidden = !left;
  show(byId("more"), `Show ${more} ${whole(found.length)} classes`);
}

function table(rows) {
  const meaning = "The share of the class's recent labels that the model predicted";
  const headings = html(
    "tr",
    html("th.name", "Class"),
    html("th.number.events", "Events"),
    html("th.number.recall", { title: meaning }, "Recall"),
    html("th.telling", "Most telling tokens"),
  );
  return html("table.classes", html("thead", headings), html("tbody", rows));
}

function row(label, events, largest, quality) {
  const tested = quality?.events ?? 0;
  return html(
    "tr",
    html("th.name", { scope: "row" }, name(label), bar(events / largest)),
    html("td.number.events", whole(events)),
    html(
      "td.number.recall",
      { title: `${counted(tested, "label")} tested` },
      tested ? roundPercent(quality.recall) : "–",
    ),
    html("td.telling", tokensOf(label)),
  );
}

function tokensOf(label) {
  const tokens = telling.get(label);
  if (!tokens?.length) return html("span.muted.small", tokens ? "None stands out" : "Ranking…");
  const withFields = Object.keys(overview.spec.fields).length > 1;
  return chips(tokens, { label: `Tokens of ${label}`, withFields });
}

byId("filter").addEventListener("input", draw);
byId("more").addEventListener("click", () => {
  const firstNew = limit;
  limit += MORE_ROWS;
  draw();
  byId("classes").querySelectorAll("tbody tr")[firstNew]?.querySelector(".chip")?.focus();
});
