// The likeliest classes. With a labels topic each is a button that teaches it, beside a box for any other.
// Tags are ticked in the same way, and then saved together.

import { ask } from "./api.js";
import { bar, byId, html, name, show } from "./dom.js";
import { chance, counted } from "./format.js";
import { hasTags, noun, partsOf, said } from "./labels.js";
import { give, heldAnswers } from "./outbox.js";
import { heldFor, keyOf, preview, receiptOf, savedAs, wasChanged } from "./receipts.js";

const OFFERED = 4;
const OFFERED_TAGS = 6;
const MOST_OFFERED = 9;
const PATIENCE_MS = 10_000;
const SHORT_PREVIEW = 60; // characters

const box = byId("other-class");
const added = new Set(); // classes that this tab has started, which the model may not have yet
let status = null;
let subject = null; // the event on show, its item if it is from a list, and then its inspection
let offered = []; // They keep their places while the event does, so that no key changes its meaning.
let before = new Map(); // each class's chance at this tab's last answer to the event
let ticked = null; // the tags as the person has changed them, until they are saved
let doubted = null; // a typed class that waits to be confirmed
let wasEarly = false; // A number was pressed before it meant anything.

const canTeach = () => Boolean(status?.labels_topic);
const canCorrect = () => Boolean(status.overview.spec.id && status.overview.spec.corrections);
const chances = () => new Map(subject.inspection?.chances);
const classes = () => [...new Set([...Object.keys(status.overview.classes), ...(status.overview.spec.classes ?? []), ...added])];

export function showTeaching(current) {
  const isNews = current.overview.version !== status?.overview.version;
  status = current;
  const promise = canTeach() ? `Nothing is learned until you ${hasTags() ? "save its tags" : "choose a class"}` : "Nothing you type is stored or learned";
  show(byId("promise"), promise);
  if (isNews) show(byId("class-names"), canTeach() && classes().map((value) => html("option", { value })));
  draw();
}

/** While a person types, the last classes stay until the next come. Another event's go at once. */
export function setSubject(current) {
  if (current?.event === subject?.event) return;
  if (ticked && current?.item) save(); // Moving on keeps what was ticked.
  if (!current) ticked = null;
  if (current && !current.item) Object.assign(current, { inspection: subject?.inspection, isStale: true });
  else offered = [];
  [subject, before, doubted, wasEarly] = [current, new Map(), null, false];
  draw();
}

export function offerClasses(event, inspection) {
  if (event !== subject?.event) return;
  if (subject.isStale) offered = [];
  Object.assign(subject, { inspection, isStale: false });
  const likeliest = inspection.chances.map(([label]) => label);
  const { label, doubt } = subject.item ?? {};
  const marked = [...partsOf(doubt?.suspect && doubt.guess), ...partsOf(label), ...(hasTags() ? shownTags() : [])];
  const first = [...marked, ...likeliest, ...(canTeach() ? classes() : [])];
  const kept = canTeach() ? offered : [];
  offered = [...new Set([...kept, ...first])].slice(0, Math.max(hasTags() ? OFFERED_TAGS : OFFERED, kept.length));
  for (const each of hasTags() ? marked : likeliest.slice(0, 1)) offer(each);
  draw();
}

function offer(label) {
  if (!offered.includes(label)) offered = [...(hasTags() ? offered : offered.slice(0, MOST_OFFERED - 1)), label];
}

const latest = () => heldFor(subject) ?? receiptOf(keyOf(subject));

/** The ticks begin as the event's label or, failing that, as the model's guess. */
function shownTags() {
  const label = latest()?.label ?? subject.item?.label;
  return ticked ?? (label ? partsOf(label) : (subject.inspection?.prediction?.labels ?? []));
}

/** Choosing a class answers. A tag is only ticked, or with `toggles` unticked. */
function choose(about, label, toggles) {
  added.add(label);
  if (!hasTags()) return answer(about, label);
  if (about !== subject) return;
  const tags = shownTags();
  ticked = [...tags.filter((tag) => tag !== label), ...(toggles && tags.includes(label) ? [] : [label])];
  [doubted, wasEarly] = [null, false];
  offer(label);
  draw();
}

function save() {
  answer(subject, JSON.stringify(shownTags()));
}

/** The label that this tab last gave the event, or else saw on it. */
function ownLabel() {
  const held = heldFor(subject);
  const last = (held && !held.refusal && !held.dismisses ? held : savedAs(keyOf(subject))) ?? subject.item;
  return last?.label ?? null;
}

const isFaulty = () => subject.inspection?.prediction === null;

function draw() {
  const teaches = canTeach() && Boolean(subject) && !isFaulty();
  byId("question").hidden = byId("other").hidden = !teaches;
  show(byId("chances"), subject && !isFaulty() && html("ol.shares", offered.map(teaches ? choice : share)));
  show(byId("new-class"), teaches && doubted && confirmation(doubted));
  show(byId("receipt"), teaches && receipt());
  show(byId("question"), hasTags() ? "Which tags are right?" : "Which class is right?");
  box.placeholder = `Type a ${noun()}`;
  box.ariaLabel = `Another or a new ${noun()}`;
  show(byId("teach-other"), hasTags() ? "Add" : "Teach");
  byId("save").hidden = !(teaches && hasTags() && (subject.inspection || ticked));
  const count = !byId("save").hidden && shownTags().length;
  show(byId("save"), count ? `Save ${counted(count, "tag")} ` : "Save with no tags ", html("kbd", { "aria-hidden": true }, "S"));
  const given = teaches && latest();
  byId("take-back").hidden = !(given?.label && given.state !== "dismissed" && canCorrect());
  const isOpen = !given?.label || given.state === "refused";
  byId("dismiss").hidden = !(teaches && subject.item && isOpen && !given?.dismisses && given?.state !== "dismissed");
  const doubt = subject?.item?.doubt;
  byId("suspicion").hidden = !doubt?.suspect;
  show(byId("suspicion"), doubt?.suspect && suspicion(doubt));
}

const suspicion = ({ suspect, guess }) => [
  "This label may be wrong. It is ", html("strong", said(suspect)),
  ", but the other events suggest ", html("strong", said(guess)), ".",
];

function measure(label) {
  const probability = chances().get(label) ?? 0;
  return [name(label), html("span.number", chances().size > 0 && chance(probability)), bar(probability)];
}

const leads = (label) => (label === subject.inspection?.chances[0]?.[0] ? "li.leader" : "li");
const share = (label) => html(leads(label), measure(label));

function choice(label, place) {
  const isGiven = hasTags() ? shownTags().includes(label) : label === latest()?.label;
  const attributes = { type: "button", "data-class": label, "aria-keyshortcuts": place + 1, "aria-pressed": isGiven };
  const key = html("kbd", { "aria-hidden": true }, place < MOST_OFFERED ? `${place + 1}` : "·");
  return html(leads(label), html("button.choice", attributes, key, measure(label)));
}

function confirmation({ label, near }) {
  const button = (value, ...text) => html("button", { type: "button", "data-class": value }, text);
  return html(
    "div.notice",
    `There is no ${noun()} “`, name(label), "”.", near && [" Did you mean ", html("strong", name(near)), "?"],
    html("div.row", near && button(near, "Use ", name(near)), button(label, `Add it as a new ${noun()}`)),
  );
}

function receipt() {
  const say = (kind, headline, ...detail) => html(kind, html("strong", headline), " ", detail);
  const [held, given, mine] = [heldFor(subject), receiptOf(keyOf(subject)), savedAs(keyOf(subject))];
  if (wasEarly) return say("p.error", "Not answered.", "That key came before its choice was shown. Choose again.");
  if (ticked) return null;
  if (held) return held.refusal ? say("p.error", "Not saved.", "The reason is at the top of the page.") : html("p", "Sending…");
  if (!given) return null;
  const { label, state } = given;
  const answer = label ? ["“", said(label), "”"] : "no label";
  if (state === "dismissed") return say("p.done", "Dismissed.", "It has left the list.");
  if (state === "refused") return say("p.error", "Not learned.", "The model refused ", answer, ", or holds a label that outranks it.");
  if (wasChanged(given)) return say("p.error", "Changed.", "Someone else has since given it ", answer, ".");
  if (!mine) return say("p", "Answered already,", "with ", answer, ".");
  if (state === "sent") {
    const isLate = Date.now() - mine.at > PATIENCE_MS;
    return say("p", "Saved.", "The model has yet to learn it.", isLate && " That is taking long: is its learner running?");
  }
  if (state === "read") return say("p.done", "Delivered.", "This model keeps no record of single answers.");
  if (!label) return say("p.done", "Taken back.", status.review_topic && "It waits in the list again.");
  const [from, to] = [before.get(label) ?? 0, chances().get(label)];
  const hasMoved = before.size > 0 && to !== undefined && chance(from) !== chance(to);
  return say("p.done", "Learned.", said(label), hasMoved && ` went from ${chance(from)} to ${chance(to)}.`);
}

function answer(about, label, dismisses = false) {
  const { event, item } = about;
  const text = preview(item?.values ?? JSON.parse(event), SHORT_PREVIEW);
  const isShown = about === subject;
  const replaces = isShown ? ownLabel() : (item?.label ?? null);
  if (isShown) {
    [before, doubted, wasEarly, ticked] = [chances(), null, false, null];
    partsOf(label).forEach(offer);
  }
  give({ event, label, replaces, dismisses, key: keyOf(about), preview: text });
  if (isShown && item && (label || dismisses) && !byId("next").hidden) byId("next").focus();
}

byId("chances").addEventListener("click", ({ target }) => {
  const button = target.closest("[data-class]");
  if (button) choose(subject, button.dataset.class, true);
});

byId("new-class").addEventListener("click", ({ target }) => {
  const button = target.closest("[data-class]");
  if (!button) return;
  box.value = "";
  byId("try-it-title").focus();
  choose(subject, button.dataset.class);
});

/** The server knows which class a spelling stands for. Without it, any unknown name counts as new. */
byId("other").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [typed, about] = [box.value.trim(), subject];
  if (!typed) return;
  const named = classes().includes(typed)
    ? { label: typed }
    : await ask(`class?${new URLSearchParams({ name: typed })}`).catch(() => ({ label: typed, is_new: true }));
  if (!named.is_new) {
    box.value = "";
    if (hasTags()) byId("try-it-title").focus();
    choose(about, named.label);
  } else if (about === subject) {
    doubted = named;
    draw();
    byId("new-class").querySelector("button").focus();
  }
});

box.addEventListener("input", () => {
  doubted = null;
  draw();
});

byId("take-back").addEventListener("click", () => {
  byId("chances").querySelector("button")?.focus();
  answer(subject, null);
});

byId("save").addEventListener("click", save);
byId("dismiss").addEventListener("click", () => answer(subject, null, true));

document.addEventListener("answers", () => {
  for (const { label, refusal } of heldAnswers()) if (refusal) partsOf(label).forEach((each) => added.delete(each));
  draw();
});

/** Act on a plain key that is pressed in the teaching panels, outside any box, or with no focus. */
export function onShortcut(act) {
  document.addEventListener("keydown", (event) => {
    const isPlain = !(event.repeat || event.ctrlKey || event.altKey || event.metaKey);
    const isOurs = event.target.matches("body, #bench :not(input, textarea)");
    if (isPlain && isOurs && !byId("model").hidden) act(event.key.toLowerCase(), event);
  });
}

onShortcut((key, event) => {
  if (byId("other").hidden) return;
  if (key === "d" && !byId("dismiss").hidden) answer(subject, null, true);
  if (key === "c" || (key === "escape" && doubted)) {
    event.preventDefault();
    box.focus();
  }
  const saves = key === "s" && hasTags();
  if (saves && !byId("save").hidden) return save();
  if (!saves && !/^[1-9]$/.test(key)) return;
  if (offered[key - 1]) return choose(subject, offered[key - 1], true);
  wasEarly = true;
  draw();
});
