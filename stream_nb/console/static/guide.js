// What to do next, and how far the model is from being calibrated.

import { bar, byId, html, show } from "./dom.js";
import { whole } from "./format.js";
import { hasTags, noun, nouns } from "./labels.js";
import { unmet } from "./state.js";

const HARDEST = "The hardest events come first: they teach it most";
const GLOOMY = ", and make its recall and precision look worse than they are";

export function showGuide({ overview, labels_topic, review_topic, calibrates_at, scope }) {
  const { events, classes, calibrated, spec } = overview;
  const known = Object.keys(classes).length;
  byId("guide").hidden = !labels_topic || (known > 1 && calibrated) || !spec.sample;
  const event = review_topic ? "Read the event" : "Type a message";
  const start = hasTags()
    ? "add each of its tags in the box “Type a tag”, and then save them"
    : "name its class in the box “Type a class”, and press Enter";
  const steps = [
    ["Start here.", `${event}, ${start}.`],
    [`Now another ${noun()}.`, "The model starts to guess once it has two."],
    ["Keep going.", review_topic ? `${HARDEST}${scope ? "" : GLOOMY}.` : "Teach it more messages."],
  ];
  const [step, advice] = steps[Math.min(known, 2)];
  const far =
    events < calibrates_at
      ? `It has ${whole(events)} of about ${whole(calibrates_at)} labels that it needs to be calibrated.`
      : `To be calibrated, it needs a few more labels of its rarest ${nouns()}.`;
  // Tenants are calibrated together, so one's own labels do not tell how far off that is.
  const progress = scope
    ? html("p.small", events ? !calibrated && "For now, its percentages may be too sure." : unmet(scope))
    : [bar(Math.min(events / calibrates_at, 0.99)), html("p.small", `${far} Until then, its percentages may be too sure.`)];
  show(byId("guide"), html("p", html("strong", step), " ", advice), progress);
}
