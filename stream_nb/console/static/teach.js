// The likeliest classes. With a labels topic each is a button that teaches it, beside a box for any other.

import { ask, why } from "./api.js";
import { bar, byId, html, name, show } from "./dom.js";
import { chance, sentence } from "./format.js";

const OFFERED = 4;
const MOST_OFFERED = 9;
const PATIENCE_MS = 10_000;

const box = byId("other-class");
let status = null;
let subject = null; // the event on show, with its inspection
let offered = []; // They keep their places while the event does, so that no key changes its meaning.
let answer = null; // the latest one about this event
let isSending = false;

const canTeach = () => Boolean(status?.labels_topic);
const chanceOf = (label) => new Map(subject.inspection.chances).get(label) ?? 0;

export function showTeaching(current) {
  status = current;
  const promise = canTeach() ? "Nothing is learned until you choose a class" : "Nothing you type is stored or learned";
  show(byId("promise"), promise);
  draw();
}

export function showClassNames(classes) {
  show(byId("class-names"), canTeach() && classes.map((value) => html("option", { value })));
}

export function offerClasses(current) {
  if (current && current.event !== subject?.event) [offered, answer] = [[], null];
  subject = current;
  if (subject) {
    const likeliest = subject.inspection.chances.map(([label]) => label);
    if (!(canTeach() && offered.length)) offered = likeliest.slice(0, OFFERED);
    offer(likeliest[0]);
  }
  draw();
}

function offer(label) {
  if (label && !offered.includes(label)) offered = [...offered.slice(0, MOST_OFFERED - 1), label];
}

function draw() {
  const teaches = canTeach() && Boolean(subject);
  byId("question").hidden = byId("other").hidden = !teaches;
  show(byId("chances"), subject && html("ol.shares", offered.map(teaches ? choice : share)));
  show(byId("receipt"), teaches && answer && receipt(answer));
  byId("take-back").hidden = !(teaches && answer?.label && answer.ends && status.overview.spec.id && status.overview.spec.corrections);
  const isNew = box.value.trim() && !Object.hasOwn(status?.overview.classes ?? {}, typedClass());
  show(byId("teach-other"), isNew ? "Add class" : "Teach");
}

function measure(label) {
  const probability = chanceOf(label);
  return [name(label), html("span.number", chance(probability)), bar(probability)];
}

const leads = (label) => (label === subject.inspection.chances[0]?.[0] ? "li.leader" : "li");
const share = (label) => html(leads(label), measure(label));

function choice(label, place) {
  const attributes = {
    type: "button",
    "data-class": label,
    "aria-keyshortcuts": place + 1,
    "aria-pressed": label === answer?.label && !answer.problem,
  };
  const key = html("kbd", { "aria-hidden": true }, `${place + 1}`);
  return html(leads(label), html("button.choice", attributes, key, measure(label)));
}

function receipt({ label, before, ends, sentAt, problem }) {
  if (problem) return html("p.error", html("strong", "Not confirmed. "), sentence(problem));
  if (!ends) return html("p", "Sending…");
  const { offsets } = status.overview;
  if (!Object.entries(ends).every(([partition, end]) => (offsets[partition] ?? 0) >= end)) {
    const isLate = Date.now() - sentAt > PATIENCE_MS;
    const advice = isLate && [" Is a learner of this model reading ", name(status.labels_topic), "?"];
    return html("p", html("strong", "Sent. "), "Waiting for a learner.", advice);
  }
  if (!label) return html("p.done", html("strong", "Taken back."));
  const move = ` went from ${chance(before)} to ${chance(chanceOf(label))}.`;
  return html("p.done", html("strong", "Learned. "), name(label), move);
}

/** A name that differs from a class's only in case means that class. */
function typedClass() {
  const typed = box.value.trim();
  const classes = Object.keys(status?.overview.classes ?? {});
  const alike = classes.find((label) => label.toLowerCase() === typed.toLowerCase());
  return classes.includes(typed) ? typed : (alike ?? typed);
}

async function teach(label) {
  if (isSending || !subject?.isCurrent()) return false;
  const { event, item } = subject;
  const given = (answer = { label, before: chanceOf(label) });
  isSending = true;
  offer(label);
  draw();
  try {
    Object.assign(given, await ask("labels", JSON.stringify({ event, label })), { sentAt: Date.now() });
    document.dispatchEvent(new CustomEvent("taught", { detail: item }));
  } catch (error) {
    given.problem = why(error);
  }
  isSending = false;
  draw();
  return !given.problem;
}

byId("chances").addEventListener("click", ({ target }) => {
  const button = target.closest("[data-class]");
  if (button) teach(button.dataset.class);
});

box.addEventListener("input", draw);

byId("other").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (box.value.trim() && (await teach(typedClass()))) box.value = "";
  draw();
});

byId("take-back").addEventListener("click", () => {
  byId("chances").querySelector("button")?.focus();
  teach(null);
});

/** Act on a plain key that is pressed in the teaching panels, outside any box, or with no focus. */
export function onShortcut(act) {
  document.addEventListener("keydown", (event) => {
    const isPlain = !(event.repeat || event.ctrlKey || event.altKey || event.metaKey);
    const isOurs = event.target.matches("body, #bench :not(input, textarea)");
    if (isPlain && isOurs && !byId("model").hidden) act(event.key);
  });
}

onShortcut((key) => {
  if (canTeach() && /^[1-9]$/.test(key) && offered[key - 1]) teach(offered[key - 1]);
});
