// The headline figures.

import { byId, html, show, svg } from "./dom.js";
import { compact, counted, percent, roundPercent, whole } from "./format.js";
import { noun, nouns } from "./labels.js";

const STEPS = 60;
const NONE = "–";

export function showFigures(status) {
  const { overview } = status;
  show(byId("figures"), size(overview), accuracy(overview), !status.is_local && [pace(status), !status.scope && lag(status)]);
}

export function figure(title, value, note, ...beside) {
  return html(
    "div",
    html("dt", title),
    html("dd.value", html("strong", value), beside),
    html("dd.note", note),
  );
}

const unit = (text) => html("span.muted", text);
const short = (number) => (number < 1e6 ? whole(number) : compact(number));

function size({ events, classes, features }) {
  const held = counted(Object.keys(classes).length, noun(), nouns());
  const note = features ? `${held}, ${counted(features, "feature")}` : held;
  return figure("Events learned", short(events), note);
}

function accuracy({ quality, quality_is_live, spec }) {
  if (!quality) return figure("Recent accuracy", NONE, "No label has been tested yet");
  const { accuracy, events, baseline, abstained, interval, is_enough } = quality;
  const basis = quality_is_live
    ? `On ${counted(events, "new label")}`
    : `Cross-validated on ${counted(events, "event")}`;
  const title = `${quality_is_live ? "Recent" : "Estimated"} accuracy${spec.multilabel ? ", with every tag right" : ""}`;
  if (!is_enough) return figure(title, NONE, `${basis}: too few to tell`);
  const range = `${basis}; likely ${interval.map(percent).join(" to ")}`;
  const note = abstained ? `${range}. Abstained on ${percent(abstained / events)}, counted as wrong` : range;
  const chance = html("span.muted.small.baseline", { title: "The accuracy of always giving the commonest label" }, `baseline ${roundPercent(baseline)}`);
  return figure(title, percent(accuracy), note, chance);
}

function pace({ rate, history, problem, fault, store_answers }) {
  const title = "Learning rate";
  if (problem || fault || !store_answers) return figure(title, NONE, "Unknown for now");
  if (rate === null) return figure(title, NONE, "Measuring…");
  const note = rate ? "Over the last few seconds" : "No new labels just now";
  return figure(title, compact(Number(rate.toFixed(1))), note, unit("events/s"), spark(history));
}

function spark(history) {
  const highest = Math.max(...history);
  if (!highest) return null;
  const start = STEPS - history.length;
  const points = history.map((rate, step) => `${start + step},${1 - rate / highest}`).join(" ");
  const box = { viewBox: `0 0 ${STEPS} 1`, preserveAspectRatio: "none", "aria-hidden": true };
  return svg("svg.spark", box, svg("polyline", { points }));
}

function lag({ overview, lag_problem, problem, fault, store_answers }) {
  if (problem || fault || !store_answers) return figure("Lag", NONE, "Unknown for now");
  if (lag_problem) return figure("Lag", NONE, "Unknown: no answer from Kafka");
  if (!overview.lag) return figure("Lag", NONE, "Has not learned from a topic");
  const behind = Object.values(overview.lag).reduce((sum, records) => sum + records, 0);
  const note = `${behind ? "Unread in" : "Caught up with"} ${Object.keys(overview.lag).join(", ")}`;
  return figure("Lag", short(behind), note, unit(behind === 1 ? "record" : "records"));
}
