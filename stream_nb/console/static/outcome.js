// What the model made of the event being tried, and why.

import { chips } from "./chips.js";
import { bar, byId, hint, html, name, show } from "./dom.js";
import { chance, counted, sentence, signed, weight } from "./format.js";

const FAINTEST = 0.05; // A word weaker than this share of the strongest is left plain.

export function showInvitation(classes, fields) {
  if (classes.length === 1) {
    return showOnly(
      "One class so far",
      "Every label has been ",
      html("strong", name(classes[0])),
      ". Predictions start with the first label of another class.",
    );
  }
  const isMessage = fields.length === 1 && fields[0][1].type === "text";
  const action = isMessage ? "Type a message" : "Fill in any of the fields";
  showOnly(null, `${action} to see the likeliest class, and the evidence for and against it.`);
}

export const showNoPrediction = (reason) => showOnly("No prediction", sentence(reason));

export function showOutcome({ prediction, chances, explanation, texts }, withFields) {
  if (!explanation) return showNoPrediction(prediction.reason);
  const { label, reason } = prediction;
  showVerdict(name(label ?? "Abstains"), hint(reason ? sentence(reason) : grounds(prediction)));
  show(byId("chances"), html("ol.shares", chances.map(share)));
  const { winner, runner_up: runnerUp, for: favour, against } = explanation;
  show(
    byId("evidence"),
    prediction.evidence > 0 && [
      shaded(Object.values(texts), winner, runnerUp),
      html(
        "div.reasons",
        reasons("for", winner, favour, withFields),
        reasons("against", runnerUp, against, withFields),
      ),
      balance(explanation),
    ],
  );
}

function showVerdict(headline, detail) {
  const title = html("p.muted.small", "Prediction");
  show(byId("verdict"), title, headline && html("p.verdict", headline), detail);
}

function showOnly(headline, ...detail) {
  showVerdict(headline, hint(...detail));
  show(byId("chances"));
  show(byId("evidence"));
}

function grounds({ confidence, calibrated, evidence }) {
  if (!evidence) return "The model knows nothing in this event, so this is only its prior.";
  const known = counted(evidence, "known feature");
  if (calibrated) return [html("strong", chance(confidence)), ` confidence, from ${known}`];
  return `${chance(confidence)} from ${known}. Not calibrated yet, so it may be too sure.`;
}

function share([label, probability]) {
  return html("li", name(label), html("span.number", chance(probability)), bar(probability));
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
  const rest = Math.abs(remainder) >= 0.005 ? ` and all else (${signed(remainder)})` : "";
  const sum = `With the prior (${signed(prior)})${rest}, `;
  return html("p.muted.small", sum, name(winner), ` leads by ${weight(margin)} in log-odds.`);
}

function reasons(side, label, features, withFields) {
  const aside = (part) => ` ${signed(Math.abs(part.weight))}`;
  return html(
    "div",
    html("h3", html("span.muted", "Evidence for "), html(`mark.${side}.level-2`, name(label))),
    features.length
      ? chips(features, { label: `Evidence for ${label}`, withFields, aside })
      : html("p.muted.small", "None"),
  );
}
