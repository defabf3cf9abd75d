// What the scorers have seen lately, beside what the model learned. It needs no labels.

import { ask, singly } from "./api.js";
import { byId, hint, html, name, show } from "./dom.js";
import { figure } from "./figures.js";
import { counted, duration, percent } from "./format.js";
import { capital, nouns } from "./labels.js";

const ROWS = 4;
const NOTICEABLE = 0.02; // a change in the share of events that have a field
const NONE = "–";

let overview = null;

export function showDrift(status) {
  overview = status.overview;
  byId("drift").hidden = !status.has_scorers;
  if (status.has_scorers) refresh();
}

const refresh = singly(async () => {
  const drift = await ask("drift").catch(() => null);
  if (!drift) return;
  const { events, seconds, silent, scorers } = drift;
  const span = seconds === null ? "since they started" : `in the last ${duration(seconds)}`;
  show(byId("drift-basis"), `${counted(events, "event")} ${span}, from ${counted(scorers - silent.length, "scorer")}`);
  show(byId("drift-state"), state(drift));
  show(
    byId("drift-body"),
    silent.length > 0 && html("p.error", `No metrics of this model from ${silent.join(", ")}.`),
    !drift.is_calibrated && html("p.error", "A scorer is not calibrated, so its confidence may be too high."),
    events ? [figures(drift), shifts(drift)] : hint("No event has been scored yet."),
  );
});

function state({ is_drifting }) {
  if (is_drifting === null) return html("span.state.idle", "Too few events to tell");
  return is_drifting ? html("span.state.troubled", "Drifting") : html("span.state.live", "Steady");
}

function figures({ novel, abstained, confidence }) {
  const shown = (share) => (share === null ? NONE : percent(share));
  return html(
    "dl.gauges",
    figure("Unfamiliar events", shown(novel), "Usually 5%; over 25% is drift"),
    figure("Abstentions", shown(abstained), "Events given no label"),
    figure("Mean confidence", shown(confidence), "Lower on harder events"),
  );
}

function shifts({ classes, fields }) {
  const learned = Object.entries(overview.classes).map(([label, n]) => [label, n / overview.events]);
  // Scorers name only so many classes, and count the rest together under no name.
  const named = learned.filter(([label]) => !classes[""] || Object.hasOwn(classes, label));
  const coverage = Object.entries(overview.coverage).filter(([field]) => Object.hasOwn(fields, field));
  const moved = coverage.filter(([field, was]) => Math.abs(fields[field] - was) >= NOTICEABLE);
  return html(
    "div.shifts",
    Object.keys(classes).length > 0 && largest(`${capital(nouns())} whose share moved most`, named, classes),
    moved.length > 0 && largest("Fields that events have more or less often", moved, fields),
  );
}

function largest(title, learned, scored) {
  const now = new Map(Object.entries(scored));
  const rows = learned
    .map(([label, was]) => [label, was, now.get(label) ?? 0])
    .sort((a, b) => Math.abs(b[2] - b[1]) - Math.abs(a[2] - a[1]))
    .slice(0, ROWS)
    .map(([label, was, is]) =>
      html("tr", html("td", name(label)), html("td.number.muted", percent(was)), html("td.number", percent(is))),
    );
  const headings = html("tr", html("th", title), html("th.number", "Learned"), html("th.number", "Scored"));
  return html("table", html("thead", headings), html("tbody", rows));
}
