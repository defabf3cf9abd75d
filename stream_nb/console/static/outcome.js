// What the model made of the event being tried, and why.

import { chips } from "./chips.js";
import { byId, hint, html, name, show } from "./dom.js";
import { chance, counted, percent, roundPercent, sentence, signed, weight } from "./format.js";
import { hasTags, listed } from "./labels.js";

const FAINTEST = 0.05; // A word weaker than this share of the strongest is left plain.
const SMALLEST = 0.005; // A smaller weight would show as zero.
const UNFAMILIAR = 0.95;

export function showInvitation(classes, fields) {
  if (classes.length === 1 && !hasTags()) {
    return showOnly(
      "One class so far",
      "Every label has been ",
      html("strong", name(classes[0])),
      ". Predictions start with the first label of another class.",
    );
  }
  const isMessage = fields.length === 1 && fields[0][1].type === "text";
  const action = isMessage ? "Type a message" : "Fill in any of the fields";
  showOnly(null, `${action} to see the likeliest ${hasTags() ? "tags" : "class"}, and the evidence for and against.`);
}

export const showNoPrediction = (reason) => showOnly("No prediction", sentence(reason));

export function showOutcome({ prediction, explanation, texts }, fields, spec) {
  if (!explanation) return showOnly("No guess yet", "The model starts to guess once it has two different answers.");
  const { label, guess } = prediction;
  const guessed = guess && ["Its best guess is ", html("strong", name(guess)), ", but ", doubt(prediction, spec)];
  if (prediction.labels) showTags(prediction);
  else showVerdict(
    label ? name(label) : "Not sure",
    guess && hint(label && "It gives this class when it is not sure. ", guessed),
    !guess && hint(grounds(prediction)),
    novelty(prediction),
  );
  const { winner, runner_up: runnerUp, for: favour, against } = explanation;
  const onlyField = fields.length === 1 ? fields[0][0] : null;
  show(
    byId("evidence"),
    prediction.evidence > 0 && [
      shaded(Object.values(texts), winner, runnerUp),
      html(
        "div.reasons",
        reasons("for", winner, favour, onlyField),
        reasons("against", runnerUp, against, onlyField),
      ),
      balance(explanation),
    ],
  );
}

function showTags({ labels, unsure, calibrated }) {
  const doubts = unsure && hint("It is not sure about ", listed(unsure), ".");
  showVerdict(labels.length ? listed(labels) : "No tags", doubts, !calibrated && hint("Not calibrated yet, so it may be too sure."));
}

function doubt({ guess, confidence, calibrated, novelty }, { thresholds = {}, min_confidence, max_novelty }) {
  if (!calibrated) return "it needs more labels before it can tell how sure it is.";
  if (novelty > max_novelty) return "this is too unlike the events that it has learned.";
  const least = Object.hasOwn(thresholds, guess) ? thresholds[guess] : min_confidence;
  return `it is only ${chance(confidence)} sure, and answers from ${percent(least)}.`;
}

function showVerdict(headline, ...detail) {
  const title = html("p.muted.small", "Prediction");
  show(byId("verdict"), title, headline && html("p.verdict", headline), detail);
}

function showOnly(headline, ...detail) {
  showVerdict(headline, hint(...detail));
  show(byId("evidence"));
}

function grounds({ confidence, calibrated, evidence }) {
  if (!evidence) return "The model knows nothing in this event, so it gives its default class.";
  const known = counted(evidence, "known feature");
  if (calibrated) return [html("strong", chance(confidence)), ` confidence, from ${known}`];
  return `${chance(confidence)} from ${known}. Not calibrated yet, so it may be too sure.`;
}

function novelty({ novelty }) {
  if (novelty === null) return null;
  const isOdd = novelty > UNFAMILIAR;
  const meaning = `${roundPercent(novelty)} of learned events looked more familiar`;
  return html(
    isOdd ? "p.small.novelty.error" : "p.small.novelty.muted",
    isOdd ? html("strong", "Unfamiliar: ") : "Novelty: ",
    meaning,
  );
}

function shaded(texts, winner, runnerUp) {
  const strongest = Math.max(...texts.flat().map(([, evidence]) => Math.abs(evidence)));
  const mark = ([piece, evidence]) => {
    const strength = Math.abs(evidence) / strongest;
    if (!(strength >= FAINTEST)) return piece;
    const [side, label] = evidence > 0 ? ["for", winner] : ["against", runnerUp];
    const title = `${weight(Math.abs(evidence))} for ${label}`;
    return html(`mark.${side}.level-${Math.ceil(3 * strength)}`, { title }, piece);
  };
  return texts.map((pieces) => html("p.shaded", { dir: "auto" }, pieces.map(mark)));
}

/** The listed evidence alone can favour the loser, so say what else went into the margin. */
function balance({ winner, prior, remainder, margin }) {
  const rest = Math.abs(remainder) >= SMALLEST ? ` and all else (${signed(remainder)})` : "";
  const sum = `With the starting ${hasTags() ? "score" : "scores"} (${signed(prior)})${rest}, `;
  const gap = Math.abs(margin);
  const lead = gap < SMALLEST ? " is level." : ` ${margin < 0 ? "trails" : "leads"} by ${weight(gap)} points.`;
  return html("p.muted.small", sum, name(winner), lead);
}

function reasons(side, label, parts, onlyField) {
  const features = parts.filter((part) => Math.abs(part.weight) >= SMALLEST);
  const aside = (part) => ` ${signed(Math.abs(part.weight))}`;
  return html(
    "div",
    html("h3", html("span.muted", "Evidence for "), html(`mark.${side}.level-2`, name(label))),
    features.length
      ? chips(features, { label: `Evidence for ${label}`, onlyField, aside })
      : html("p.muted.small", "None"),
  );
}
