// Every answer is held here, even through a reload, until the server says that it is safe.
// One that may yet go through is sent again and again. One that is refused waits for the person.
// Each tab keeps a copy of its own in `localStorage`. If it closes or crashes, another takes them over.

import { ask, Refused, singly, why } from "./api.js";
import { byId, html, show } from "./dom.js";
import { counted, sentence } from "./format.js";
import { said } from "./labels.js";

const SLOW_MS = 3000;
const SHELF = "stream-nb answers";
const RENEWAL_MS = 1000;
const LEASE_MS = 15_000;
const CONFLICT = 409;
const REFUSALS = [400, 403, CONFLICT, 413, 415, 422];

let shelf = null; // this tab's name in storage
let destination = null; // of the answers, so that no other model or tenant gets them
let held = []; // oldest first
let trouble = null;
let canOverrule = false;

export const heldAnswers = () => held;

/** Queue `{event, label, replaces, dismisses}`, with the event's `key`, if known, and its `preview`. */
export function give(answer) {
  held = held.filter(({ event, refusal }) => !(refusal && event === answer.event));
  held.push({ ...answer, givenAt: Date.now() });
  changed();
  send();
}

/** Send them again, if `status` shows that the same model or file is still served at this address. */
export function sendAnswers({ labels_topic, review_topic, store, alias, model, overview, scope }) {
  const wanted = JSON.stringify([labels_topic, review_topic, store, alias ?? model, scope]);
  if (wanted !== destination) startAfresh(wanted);
  takeOver();
  canOverrule = Boolean(overview?.spec.id && overview.spec.corrections);
  draw();
  send();
}

function keep(until = Date.now() + LEASE_MS) {
  try {
    if (held.length) localStorage.setItem(shelf, JSON.stringify({ destination, until, held }));
    else localStorage.removeItem(shelf);
  } catch {
    localStorage.removeItem(shelf); // It is full. The browser still asks before the page is left.
  }
}

/** Leave what is held to the next tab that has its destination, which may be this one again. */
function startAfresh(next) {
  keep(0);
  [shelf, destination, held] = [`${SHELF} ${Math.random()}`, next, []];
}

function takeOver() {
  for (const name of Object.keys(localStorage)) {
    const left = name.startsWith(SHELF) && name !== shelf && JSON.parse(localStorage.getItem(name));
    if (left?.destination !== destination || left.until > Date.now()) continue;
    held = [...left.held, ...held].sort((a, b) => a.givenAt - b.givenAt);
    localStorage.removeItem(name);
    changed();
  }
}

const send = singly(async () => {
  for (let answer; (answer = held.find(({ refusal }) => !refusal)); ) {
    const { event, label, replaces, dismisses } = answer;
    try {
      const receipt = await ask("labels", JSON.stringify({ event, label, replaces, dismisses }));
      held = held.filter((other) => other !== answer);
      document.dispatchEvent(new CustomEvent("taught", { detail: { event, receipt } }));
    } catch (error) {
      if (!(error instanceof Refused && REFUSALS.includes(error.status))) {
        trouble = why(error);
        return draw();
      }
      answer.refusal = { reason: error.message, isConflict: error.status === CONFLICT };
    }
    trouble = null;
    changed();
  }
});

function changed() {
  keep();
  draw();
  document.dispatchEvent(new Event("answers"));
}

function draw() {
  const waiting = held.filter(({ refusal }) => !refusal);
  const isSlow = waiting.length > 0 && (trouble || Date.now() - waiting[0].givenAt > SLOW_MS);
  const count = html("strong", `${counted(waiting.length, "answer is", "answers are")} not saved yet. `);
  const advice = " You can go on. This page keeps trying, also when you next open it.";
  show(byId("unsaved"), isSlow && html("p.notice", count, sentence(trouble ?? "it is taking long"), advice), held.map(refused));
}

function refused({ refusal, preview, label, dismisses }, place) {
  if (!refusal) return null;
  const button = (act, text) => html("button", { type: "button", "data-act": act, "data-place": place }, text);
  const what = label ? ["Your answer “", said(label), "” to"] : dismisses ? "Dismissing" : "Taking back the answer to";
  const again = refusal.isConflict ? canOverrule && button("overrule", "Use mine") : button("retry", "Try again");
  return html(
    "div.notice",
    html("strong", "Not saved. "), what, " “", html("bdi", preview), `” was refused: ${refusal.reason}.`,
    html("div.row", again, button("drop", refusal.isConflict ? "Keep theirs" : "Discard")),
  );
}

byId("unsaved").addEventListener("click", ({ target: { dataset } }) => {
  if (!dataset.act) return;
  const [{ refusal, replaces, ...answer }] = held.splice(dataset.place, 1);
  if (dataset.act === "drop") changed();
  else give(dataset.act === "retry" ? { ...answer, replaces } : answer);
  byId("try-it-title").focus();
});

// A tab that was only asleep lets go of the answers that another has taken.
addEventListener("storage", ({ key, newValue }) => {
  if (key !== shelf || newValue) return;
  held = [];
  changed();
});

setInterval(keep, RENEWAL_MS);
addEventListener("pagehide", () => startAfresh(destination));
addEventListener("beforeunload", (event) => held.length && event.preventDefault());
