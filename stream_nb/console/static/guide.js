// What to do next, and how far the model is from being calibrated.

import { bar, byId, html, show } from "./dom.js";
import { whole } from "./format.js";
import { hasTags, noun, nouns } from "./labels.js";

export function showGuide({ overview, labels_topic, review_topic, calibrates_at }) {
  const { events, classes, calibrated, spec } = overview;
  byId("guide").hidden = !labels_topic || calibrated || !spec.sample;
  const event = review_topic ? "Read the event" : "Type a message";
  const start = hasTags() ? "type each of its tags with Enter, and then save them" : "type a name for its class, and press Enter";
  const steps = [
    ["Start here.", `${event}, ${start}.`],
    [`Now another ${noun()}.`, "The model starts to guess once it has two."],
    ["Keep going.", review_topic ? "Label each event, then go to the next: the most useful come first." : "Teach it more messages."],
  ];
  const [step, advice] = steps[Math.min(Object.keys(classes).length, 2)];
  const far =
    events < calibrates_at
      ? `It has ${whole(events)} of about ${whole(calibrates_at)} labels that it needs to be calibrated.`
      : `To be calibrated, it needs a few more labels of its rarest ${nouns()}.`;
  show(
    byId("guide"),
    html("p", html("strong", step), " ", advice),
    bar(Math.min(events / calibrates_at, 0.99)),
    html("p.small", `${far} Until then, its percentages may be too sure.`),
  );
}
