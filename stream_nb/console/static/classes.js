// The table of classes, sorted by any column, with the tokens that set each apart.

import { chips } from "./chips.js";
import { bar, byId, hint, html, name, show, technical } from "./dom.js";
import { roundPercent, whole } from "./format.js";
import { capital, noun, nouns } from "./labels.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const FEW = 6;
const MIXED_UP = 0.2; // of each class's labels, taken for the other
const MOST_ALIKE = 5;
const FEWEST_TESTED = 5; // A share of fewer labels is spelled out, and sorts last.

const share = ({ right, of }) => (of >= FEWEST_TESTED ? right / of : null);

// Each column's title, the value that it sorts by, and the way that it sorts first.
const COLUMNS = {
  name: [null, (row) => row.label, 1],
  events: ["Events", (row) => row.events, -1],
  recall: ["Recall", (row) => share(row.recall), 1],
  precision: ["Precision", (row) => share(row.precision), 1],
};

let overview = null;
let strongest = new Map();
let limit = FIRST_ROWS;
let sorted = { by: "events", way: -1 };

export function showClasses(current) {
  overview = current;
  draw();
}

/** Point out classes with nearly one name, and those that the model often takes for each other. */
export function showAlike({ alike, scope, overview: { quality } }) {
  const often = (quality?.confusions ?? []).filter(
    ({ label, events }) => events >= FEWEST_TESTED && events >= MIXED_UP * quality.classes[label].events,
  );
  const isMutual = (one) => often.some((other) => one.label === other.predicted && one.predicted === other.label);
  const isNamed = ({ label, predicted }) => alike.some((pair) => pair.includes(label) && pair.includes(predicted));
  const mixed = often.filter((one) => one.label < one.predicted && isMutual(one) && !isNamed(one));
  const lines = [
    ...alike.map((pair) => [...pair, "have nearly the same name"]),
    ...mixed.map(({ label, predicted }) => [label, predicted, "are often taken for each other"]),
  ].map(([one, other, why]) => html("li", html("strong", name(one)), " and ", html("strong", name(other)), ` ${why}.`));
  const remedy = technical(html("pre", `stream-nb classes merge ONE OTHER --into ONE${scope ? " --scope TENANT" : ""}`));
  const advice = "If two mean the same, have them merged.";
  show(byId("alike"), lines.length > 0 && html("div.notice", html("ul", lines.slice(0, MOST_ALIKE)), advice, remedy));
}

export function showStrongest(byClass) {
  strongest = new Map(Object.entries(byClass));
  draw();
}

const plain = (text) => text.toLowerCase().replaceAll("_", " ");

function allRows() {
  const tested = new Map(Object.entries(overview.quality?.classes ?? {}));
  const wrongly = new Map();
  for (const { predicted, events } of overview.quality?.confusions ?? []) {
    wrongly.set(predicted, (wrongly.get(predicted) ?? 0) + events);
  }
  return Object.entries(overview.classes).map(([label, events]) => {
    const { events: labels = 0, recall = 0, precision = 0 } = tested.get(label) ?? {};
    const right = Math.round(labels * recall);
    const given = right ? Math.round(right / precision) : (wrongly.get(label) ?? 0);
    return { label, events, recall: { right, of: labels }, precision: { right, of: given } };
  });
}

function inOrder(one, other) {
  const [a, b] = [one, other].map(COLUMNS[sorted.by][1]);
  if (a === null || b === null) return (a === null) - (b === null);
  return sorted.way * (typeof a === "string" ? a.localeCompare(b) : a - b);
}

function draw() {
  show(byId("classes-title"), capital(nouns()));
  show(byId("gloss"), `Recall is the share of a ${noun()}'s labels that the model got right. `,
    `Precision is the share of its predictions of that ${noun()} that were right.`);
  const all = allRows().sort(inOrder);
  byId("gloss").hidden = !all.length;
  const largest = Math.max(...all.map(({ events }) => events));
  const filter = byId("filter");
  filter.placeholder = filter.ariaLabel = `Filter ${nouns()}`;
  const found = all.filter(({ label }) => plain(label).includes(plain(filter.value.trim())));
  const rows = found.slice(0, limit).map((each) => row(each, largest));
  byId("classes").parentElement.classList.toggle("long", all.length > FEW);
  filter.hidden = all.length <= FIRST_ROWS && !filter.value;
  show(byId("classes"), rows.length ? table(rows) : hint(all.length ? `No ${noun()} has that in its name.` : "None yet."));

  const left = found.length - rows.length;
  const more = left > MORE_ROWS ? `${MORE_ROWS} more of` : "all";
  byId("more").hidden = !left;
  show(byId("more"), `Show ${more} ${whole(found.length)} ${nouns()}`);
}

function table(rows) {
  const heading = ([column, [title]]) => {
    const way = column !== sorted.by ? "none" : sorted.way > 0 ? "ascending" : "descending";
    const button = html("button.sort", { type: "button", "data-sort": column }, title ?? capital(noun()));
    return html(column === "name" ? "th.name" : `th.number.${column}`, { "aria-sort": way }, button);
  };
  const headings = html("tr", Object.entries(COLUMNS).map(heading), html("th.strongest", "Strongest tokens"));
  return html("table.classes", html("thead", headings), html("tbody", rows));
}

function row({ label, events, recall, precision }, largest) {
  return html(
    "tr",
    html("th.name", { scope: "row" }, name(label), bar(events / largest)),
    html("td.number.events", whole(events)),
    html("td.number.recall", measured(recall)),
    html("td.number.precision", measured(precision)),
    html("td.strongest", tokensOf(label)),
  );
}

function measured({ right, of }) {
  if (!of) return html("span.muted", "–");
  if (of < FEWEST_TESTED) return html("span.muted.small", `${right} of ${of}`);
  return [roundPercent(right / of), html("span.muted.basis", `of ${whole(of)}`)];
}

function tokensOf(label) {
  const tokens = strongest.get(label);
  if (!tokens?.length) return html("span.muted.small", tokens ? "None stands out" : "Ranking…");
  const [first, ...others] = Object.keys(overview.spec.fields);
  return chips(tokens, { label: `Tokens of ${label}`, onlyField: others.length ? null : first });
}

byId("filter").addEventListener("input", draw);

byId("classes").addEventListener("click", ({ target }) => {
  const by = target.closest("[data-sort]")?.dataset.sort;
  if (!by) return;
  sorted = { by, way: by === sorted.by ? -sorted.way : COLUMNS[by][2] };
  draw();
});

byId("more").addEventListener("click", () => {
  const firstNew = limit;
  limit += MORE_ROWS;
  draw();
  byId("classes").querySelectorAll("tbody tr")[firstNew]?.querySelector(".chip")?.focus();
});
