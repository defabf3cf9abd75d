// One token's counts by class, with the redis-cli command that reads the chosen one.

import { ask, singly, why } from "./api.js";
import { chips, VECTOR } from "./chips.js";
import { bar, byId, hint, html, name, show } from "./dom.js";
import { counted, sentence, whole } from "./format.js";
import { hasTags, said } from "./labels.js";

const ROWS = 100;
const UNCOUNTED = { number: "a mean and a spread", vector: "a mean vector" }; // what each keeps

const input = byId("token");
const results = byId("counts");
let classes = new Map();
let fields = new Map();
let asked = { token: input.value }; // A chip gives a field too, and line breaks that the box drops.
let chosen = null;
let origin = null; // the chip that was followed here
let copied = null;

export function showLookup(overview) {
  classes = new Map(Object.entries(overview.classes));
  fields = new Map(Object.entries(overview.spec.fields));
  lookUp();
}

const lookUp = singly(async () => {
  const { token, field } = asked;
  if (!token.trim()) {
    return show(results, hint("Type one, or choose any token on this page, to see its counts."));
  }
  const type = fields.get(field)?.type;
  if (type in UNCOUNTED) {
    const kept = `” is a ${type} field. Each class keeps ${UNCOUNTED[type]} of it, not counts.`;
    return show(results, hint("“", name(field), kept));
  }
  if (field && token === VECTOR) {
    return show(results, hint("That is the meaning of the whole text, by its encoder. It has no counts."));
  }
  if (field && !type) {
    const derived = "”, which the model derives from other values. Look up one of those instead.";
    return show(results, hint("This comes from “", name(field), derived));
  }
  try {
    const { found, reason, instead } = await ask(`counts?${new URLSearchParams({ token })}`);
    const onlyField = fields.size === 1 ? [...fields.keys()][0] : null;
    const others = instead.length > 0 && chips(instead, { label: "Tokens that it does count", onlyField });
    const unknown = hint("No count of “", name(token), `”: ${reason}.`, others && " It does count:");
    show(results, reason && unknown, others, found.map(countsIn));
  } catch (error) {
    show(results, html("p.error", sentence(why(error))));
  }
});

function countsIn({ field, feature, counts }) {
  const selected = counts.find(({ label }) => label === chosen) ?? counts[0];
  const row = ({ label, count }) => {
    const isChosen = label === selected.label;
    const events = classes.has(label) && html("span.muted", ` / ${whole(classes.get(label))}`);
    return html(
      "button",
      { type: "button", "data-label": label, "aria-pressed": isChosen, tabindex: isChosen ? 0 : -1 },
      html("span", said(label)),
      html("span.number", whole(count), events),
      bar(count / counts[0].count),
    );
  };
  const where = `: counted in ${counted(counts.length, ...(hasTags() ? ["set of tags", "sets of tags"] : ["class", "classes"]))}`;
  return html(
    "div",
    html("h3.muted.small", "“", name(feature), "” in ", name(field), where),
    html("ol.shares.rows", counts.slice(0, ROWS).map((count) => html("li", row(count)))),
    selected.command &&
      html(
        "div.command",
        html("pre", selected.command),
        html("button", { type: "button", "data-copy": "" }, copied === selected.command ? "Copied" : "Copy"),
      ),
  );
}

input.addEventListener("input", () => {
  asked = { token: input.value };
  lookUp();
});

/** The clipboard's own interface is only for pages that came by HTTPS or from this machine. */
async function copy(command) {
  getSelection().selectAllChildren(command);
  if (navigator.clipboard) await navigator.clipboard.writeText(command.textContent);
  else document.execCommand("copy");
  copied = command.textContent;
}

async function choose({ target }) {
  if (target.matches("[data-copy]")) await copy(target.previousElementSibling);
  chosen = target.closest("[data-label]")?.dataset.label ?? chosen;
  lookUp();
}

for (const kind of ["click", "step"]) results.addEventListener(kind, choose);

document.addEventListener("click", async ({ target }) => {
  const chip = target.closest("[data-token]");
  if (!chip) return;
  [asked, origin] = [{ ...chip.dataset }, chip];
  input.value = asked.token;
  await lookUp();
  results.focus({ preventScroll: true });
  results.parentElement.scrollIntoView({ block: "nearest" });
});

results.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") origin?.focus();
});
