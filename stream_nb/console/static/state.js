// The masthead, the choice of a tenant, and what the page says when the model is absent or out of date.

import { tenant } from "./api.js";
import { byId, hint, html, name, show, technical } from "./dom.js";
import { duration, sentence, whole } from "./format.js";

const STALE_SECONDS = 10;

export function showState(status) {
  const { model, alias, store, overview, labels_topic, review_topic, is_local, scope } = status;
  const title = is_local ? review_topic : (alias ?? model);
  document.title = [scope, title, "stream-nb"].filter(Boolean).join(" · ");
  const target = alias && html("span.muted", { title: "The model that this alias names" }, ` → ${model}`);
  show(byId("name"), title, target, scope && [html("span.muted", " for "), name(scope)]);
  showChooser(status);
  const source = labels_topic ? `Reads ${store}, and sends labels to ${labels_topic}` : `Read-only view of ${store}`;
  show(byId("store"), is_local ? `Each answer is saved at once in ${labels_topic}` : source);
  show(byId("about"), overview && !is_local && about(overview));
  const trouble = troubleWith(status);
  if (trouble) announce("troubled", ...trouble);
  else if (overview || status.has_scopes) announce("live", "Live");
  else announce("idle", "Waiting");
}

function showChooser({ has_scopes, is_pinned, scope }) {
  const appears = byId("tenant").hidden;
  byId("tenant").hidden = !has_scopes || is_pinned;
  if (appears && !scope) byId("tenant-name").focus();
}

// Another tenant is another page, so nothing of this one's can be left on show.
byId("tenant-name").defaultValue = tenant ?? "";
addEventListener("pageshow", () => byId("tenant").reset());
byId("tenant").addEventListener("submit", (event) => {
  event.preventDefault();
  location.search = new URLSearchParams({ tenant: byId("tenant-name").value.trim() });
});

export function showRefused(reason) {
  announce("troubled", "Refused", "This page cannot be shown.", [sentence(reason), " ", html("a", { href: "." }, "Start again")]);
}

export const unmet = (scope) => [
  "Nothing has been learned for “", name(scope), "” yet. If that is a surprise, check its spelling: capitals count.",
];

export function showDisconnected() {
  const advice = "Is stream-nb still running? This page keeps trying.";
  announce("troubled", "Disconnected", "The server does not answer.", advice);
}

export function showLocked() {
  announce("idle", "Locked");
}

export function showWelcome({ model, store, overview, store_answers, labels_topic, has_scopes, scope }) {
  const options = `--model ${/^[\w.-]+$/.test(model) ? model : "NAME"} --store STORE`;
  if (!store_answers) {
    const title = html("h2", "Waiting for the store");
    return show(byId("welcome"), title, hint(`The model will show here once ${store} answers.`));
  }
  if (has_scopes && !scope) {
    const advice = "Each tenant has classes of its own, and this page keeps to one at a time. Type its name above, as its events spell it.";
    return show(byId("welcome"), html("h2", "Choose a tenant"), hint(advice, labels_topic && " A new one can be taught from nothing."));
  }
  if (has_scopes) return show(byId("welcome"), overview ? [html("h2", "Nothing learned yet"), hint(unmet(scope))] : hint("Reading…"));
  show(
    byId("welcome"),
    html("h2", overview ? "Nothing learned yet" : "No model yet"),
    hint(
      overview ? "The model holds no events. " : `There is no model “${model}” in ${store}. `,
      "Give it some labelled events, and this page will follow with no reload.",
    ),
    html("h3", "From a file of labels"),
    html("pre", `stream-nb train labels.csv ${options}`),
    html("h3", "From a Kafka topic"),
    html("pre", `stream-nb learn --topic ${labels_topic ?? "labels"} ${options}`),
    labels_topic && hint("That topic may be empty: once its learner runs, you can label events here."),
    html("h3", "From a file with no labels"),
    html("pre", "stream-nb label events.csv"),
    html("p.muted.small", "STORE is the one that you gave to ", html("code", "serve"), "."),
  );
}

function about({ version, spec }) {
  const window = typeof spec.window === "number" ? `${whole(spec.window)} events` : spec.window;
  const parts = [spec.variant, window && `window of ${window}`, `version ${whole(version)}`];
  return parts.filter(Boolean).join(" · ");
}

function troubleWith({ overview, store_answers, problem, fault, age }) {
  const copy = overview ? `Predictions come from the model as it was ${duration(age)} ago. ` : "";
  if (!store_answers) return ["Store away", "The store does not answer.", copy, problem];
  if (fault) return ["Unreadable", "The model cannot be read.", "", fault];
  if (overview && (problem || age > STALE_SECONDS)) {
    return ["Out of date", "This copy is not being refreshed.", copy, problem];
  }
  return null;
}

function announce(kind, state, headline, detail, cause) {
  show(byId("state"), html(`span.state.${kind}`, state));
  show(byId("notice"), headline && html("div.notice", html("strong", headline), " ", detail, cause && technical(sentence(cause))));
}
