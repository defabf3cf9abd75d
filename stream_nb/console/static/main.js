// Follow the model, and hand each part of the page what it shows.

import { ask, forgetToken, hasToken, keepToken, singly } from "./api.js";
import { showClasses, showTelling } from "./classes.js";
import { byId, show } from "./dom.js";
import { showFigures } from "./figures.js";
import { showLookup } from "./lookup.js";
import { showQuality } from "./quality.js";
import { showDisconnected, showLocked, showState, showWelcome } from "./state.js";
import { showChoices, showTrial } from "./trial.js";

const POLL_MS = 1000;
const VIEWS = ["sign-in", "welcome", "model"];

let shown = {}; // the epoch and version that the page holds
let highlighted = {}; // the same for the telling tokens, which the server refreshes less often

const same = (a, b) => a.epoch === b.epoch && a.version === b.version;

const refresh = singly(async () => {
  let status;
  try {
    status = await ask("status");
  } catch (error) {
    shown = highlighted = {};
    return error.status === 401 ? askForToken() : showDisconnected();
  }
  showState(status);
  byId("api").hidden = hasToken(); // A link cannot carry the token.
  if (status.overview?.events) showModel(status);
  else if (status.fault) open(null);
  else {
    open("welcome");
    showWelcome(status);
  }
});

function showModel(status) {
  const { overview, epoch } = status;
  const current = { epoch, version: overview.version };
  open("model");
  showFigures(status);
  showQuality(overview);
  if (!same(current, shown)) {
    shown = current;
    showClasses(overview);
    showTrial(overview);
    showLookup(overview);
  }
  highlight();
}

const highlight = singly(async () => {
  if (same(highlighted, shown)) return;
  const { epoch } = shown;
  const highlights = await ask("highlights").catch(() => null);
  if (!highlights) return;
  highlighted = { epoch, version: highlights.version };
  showTelling(highlights.telling);
  showChoices(highlights.choices);
});

function open(view) {
  for (const id of VIEWS) byId(id).hidden = id !== view;
}

function askForToken() {
  show(byId("sign-in-error"), hasToken() && "That is not the access token.");
  forgetToken();
  showLocked();
  open("sign-in");
  byId("access-token").select();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("access-token").value.trim());
  refresh();
});

function poll() {
  const waitsForToken = !byId("sign-in").hidden && !hasToken();
  if (!document.hidden && !waitsForToken) refresh();
}

document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
refresh();
