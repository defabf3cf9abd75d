// What became of each answer: the server's word on it, and what this tab itself last said.

import { heldAnswers } from "./outbox.js";

const PREVIEW = 160; // characters

const keys = new Map(); // by event, of those that were typed
const saved = new Map(); // by key: this tab's last answer that the server took, and when
let receipts = new Map(); // by key
let changes = 0;

export const keyOf = ({ event, item }) => item?.key ?? keys.get(event);
export const receiptOf = (key) => receipts.get(key);
export const savedAs = (key) => saved.get(key);
export const heldFor = (subject) =>
  heldAnswers().findLast(({ event, key }) => event === subject.event || (key && key === keyOf(subject)));

/** Call this before asking for receipts. What it gives takes them, unless an answer came between. */
export function expectReceipts() {
  const before = changes;
  return (answers) => {
    if (before === changes) receipts = new Map(answers.map((receipt) => [receipt.key, receipt]));
    return before === changes;
  };
}

/** Tell whether the event's latest answer is another than this tab gave. */
export const wasChanged = ({ key, label }) => saved.has(key) && saved.get(key).label !== label;

export function preview(values, most = PREVIEW) {
  const entries = Object.entries(values);
  const parts = entries.map(([field, value]) => (entries.length > 1 ? `${field}: ${value}` : value));
  const text = parts.join(" · ");
  return text.length > most ? `${text.slice(0, most)}…` : text || "(blank)";
}

document.addEventListener("taught", ({ detail: { event, receipt } }) => {
  changes += 1;
  keys.set(event, receipt.key);
  saved.set(receipt.key, { label: receipt.label, at: Date.now() });
  receipts.set(receipt.key, receipt);
});
