// Follow the model, and hand each part of the page what it shows.

import { ask, forgetToken, heldToken, keepTenant, keepToken, singly } from "./api.js";
import { showAlike, showClasses, showStrongest } from "./classes.js";
import { byId, show } from "./dom.js";
import { showDrift } from "./drift.js";
import { showFigures } from "./figures.js";
import { focusForm, showChoices, showForm } from "./form.js";
import { noteSpec } from "./labels.js";
import { showLookup } from "./lookup.js";
import { showGuide } from "./guide.js";
import { heldAnswers, sendAnswers } from "./outbox.js";
import { showQuality } from "./quality.js";
import { showReview } from "./review.js";
import { showDisconnected, showLocked, showRefused, showState, showWelcome } from "./state.js";
import { showTeaching } from "./teach.js";

const POLL_MS = 1000;
const VIEWS = ["sign-in", "welcome", "model"];

let shown = {}; // the epoch and version that the page holds
let highlighted = {}; // the same for the strongest tokens, which the server refreshes less often

const same = (a, b) => a.epoch === b.epoch && a.version === b.version;

const refresh = singly(async () => {
  const token = heldToken();
  let status;
  try {
    status = await ask("status");
  } catch (error) {
    shown = highlighted = {};
    if (error.status === 401) return askForToken(token);
    if (![403, 422].includes(error.status)) return showDisconnected();
    open(null);
    return showRefused(error.message);
  }
  keepTenant(status.scope);
  const hasSignedIn = !byId("sign-in").hidden;
  showState(status);
  byId("api").hidden = Boolean(token); // A link cannot carry the token.
  noteSpec(status.overview?.spec);
  sendAnswers(status);
  if (status.overview?.events || (status.overview && status.labels_topic)) showModel(status);
  else if (status.fault) open(null);
  else {
    open("welcome");
    showWelcome(status);
  }
  if (hasSignedIn) focusForm();
});

function showModel(status) {
  const { overview, epoch } = status;
  const current = { epoch, version: overview.version };
  open("model");
  showFigures(status);
  showQuality(overview);
  showAlike(status);
  showGuide(status);
  showTeaching(status);
  if (!same(current, shown)) {
    shown = current;
    showClasses(overview);
    showForm(overview);
    showLookup(overview);
  }
  showReview(status);
  showDrift(status);
  highlight();
}

const highlight = singly(async () => {
  if (same(highlighted, shown)) return;
  const { epoch } = shown;
  const highlights = await ask("highlights").catch(() => null);
  if (!highlights) return;
  highlighted = { epoch, version: highlights.version };
  showStrongest(highlights.strongest);
  showChoices(highlights.choices);
});

function open(view) {
  for (const id of VIEWS) byId(id).hidden = id !== view;
}

/** On a slow link, a refusal can be of an earlier try, and must not undo what came after. */
function askForToken(refused) {
  if (refused !== heldToken()) return;
  if (refused) show(byId("sign-in-error"), "That is not the access token.");
  else if (!byId("sign-in").hidden) return;
  forgetToken();
  showLocked();
  open("sign-in");
  byId("access-token").select();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  show(byId("sign-in-error"));
  keepToken(byId("access-token").value.trim());
  refresh();
});

function poll() {
  const waitsForToken = !byId("sign-in").hidden && !heldToken();
  if (!waitsForToken && (!document.hidden || heldAnswers().length)) refresh();
}

document.addEventListener("taught", () => setTimeout(poll, POLL_MS / 2));
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
refresh();
