// How the model did on recent labels: what it confused, and whether its confidence held.

import { byId, hint, html, name, show, svg } from "./dom.js";
import { counted, percent, roundPercent, whole } from "./format.js";

const FIRST_CONFUSIONS = 5;
const MORE_CONFUSIONS = 500;
const TICKS = [0, 0.25, 0.5, 0.75, 1];
const UNTESTED = "Nothing has been tested yet: that takes more labels.";
const UNTESTED_TENANT = "None of this tenant's labels has been tested lately. Answers given on this page never are.";

let limit = FIRST_CONFUSIONS;
let latest = null;

const x = (confidence) => 56 + 286 * confidence;
const y = (accuracy) => 180 - 168 * accuracy;

export function showQuality(overview) {
  latest = overview;
  const { quality, quality_is_live, calibrated } = overview;
  const basis = quality && `On ${counted(quality.events, quality_is_live ? "new label" : "learned event")}`;
  for (const note of document.querySelectorAll(".quality-basis")) show(note, basis);
  const all = quality?.confusions.length ?? 0;
  const more = all - limit > MORE_CONFUSIONS ? `${MORE_CONFUSIONS} more of` : "all";
  byId("more-confusions").hidden = all <= limit;
  show(byId("more-confusions"), `Show ${more} ${whole(all)} confusions`);
  show(byId("confusions"), quality ? confusions(quality) : hint(overview.scope ? UNTESTED_TENANT : UNTESTED));
  show(
    byId("reliability"),
    quality?.reliability.length
      ? reliability(quality)
      : hint("This will show whether predictions made at 90% are right 90% of the time."),
    !calibrated &&
      html("p.muted.small", "Not calibrated yet: that takes about 200 labels."),
  );
}

function confusions({ confusions, events, abstained }) {
  if (!confusions.length) {
    return hint(`None in ${counted(events - abstained, "prediction")}.`);
  }
  const rows = confusions.slice(0, limit).map(({ label, predicted, events }) =>
    html(
      "tr",
      html("td", name(label), html("div.muted.small", "taken for ", name(predicted))),
      html("td.number", whole(events)),
    ),
  );
  const headings = html("tr", html("th", "Label"), html("th.number", "Times"));
  return html("table", html("thead", headings), html("tbody", rows));
}

function reliability({ reliability: bins, ece, is_enough }) {
  const largest = Math.max(...bins.map((bin) => bin.events));
  const description = `Accuracy against confidence. ${bins.map(describe).join(". ")}`;
  const diagram = svg(
    "svg.diagram",
    { viewBox: "0 0 360 218", role: "img", "aria-label": description },
    TICKS.map(tick),
    svg("line.ideal", { x1: x(0), y1: y(0), x2: x(1), y2: y(1) }),
    text({ x: x(0.5), y: 214 }, "Confidence"),
    text({ transform: `translate(10 ${y(0.5)}) rotate(-90)` }, "Accuracy"),
    bins.map((bin) => dot(bin, largest)),
  );
  const reading = "Dots below the line were too sure; larger dots hold more predictions.";
  const miss = is_enough ? `Confidence is off by ${percent(ece)} on average. ` : "";
  return [diagram, html("p.muted.small", miss + reading)];
}

const text = (where, words) => svg("text", { "text-anchor": "middle", ...where }, words);

function tick(share) {
  return [
    svg("line.grid", { x1: x(0), x2: x(1), y1: y(share), y2: y(share) }),
    text({ x: x(0) - 7, y: y(share) + 4, "text-anchor": "end" }, roundPercent(share)),
    text({ x: x(share), y: y(0) + 17 }, roundPercent(share)),
  ];
}

function dot(bin, largest) {
  const r = 2.5 + 7 * Math.sqrt(bin.events / largest);
  const where = { cx: x(bin.confidence), cy: y(bin.accuracy), r };
  return svg("circle", where, svg("title", describe(bin)));
}

function describe({ confidence, accuracy, events }) {
  const made = counted(events, "prediction");
  return `${made} at ${roundPercent(confidence)}: ${roundPercent(accuracy)} right`;
}

byId("more-confusions").addEventListener("click", () => {
  limit += MORE_CONFUSIONS;
  showQuality(latest);
  byId("confusions").focus();
});
