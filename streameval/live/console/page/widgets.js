// The small parts that views share.

import { h, patch } from "./dom.js";
import { words } from "./format.js";
import { stamp } from "./time.js";

export const REVIEWS = ["real", "nuisance", "unsure"];

// Each has a sign of its own, so that no meaning rests on colour.
const TONES = {
  good: ["✓", "running detected true_alarm real passing"],
  bad: ["✕", "silent missed failing"],
  warn: ["▲", "alarm false_alarm nuisance"],
};

export function tone(term) {
  const [name, [sign]] = Object.entries(TONES).find(([, [, terms]]) => terms.split(" ").includes(term)) ?? ["plain", ["○"]];
  return { name, sign };
}

export const badge = (term, text = words(term)) => h(`span.badge.${tone(term).name}`, null, text);
export const reviewBadge = ({ review }) => REVIEWS.includes(review) && badge(review);
export const quiet = (...text) => h("p.quiet", null, ...text);
export const empty = (...text) => h("p.empty", null, ...text);
export const time = (t) => (t ? h("time", { datetime: t }, stamp(t)) : "never");
export const field = (name, control, hint) => h("label.field", null, h("span", null, name), control, hint && h("small", null, hint));
export const section = (title, tools, ...content) => h("section", null, h("div.heading", null, h("h2", null, title), tools), ...content);

/** Rows are [key, ...cells]. A narrow screen has no headings, so cells from `labelledFrom` on carry theirs. */
export function table(headings, rows, labelledFrom = headings.length) {
  const cell = (content, column) => h("td", { "data-label": column >= labelledFrom && headings[column].toLowerCase() }, content);
  return h("table", null,
    h("thead", null, h("tr", null, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", null, rows.map(([key, ...cells]) => h("tr", { key }, cells.map(cell)))));
}

/** Options that show their values, each once. */
export const named = (values) => [...new Set(values)].map((value) => [value, value]);
export const modelOptions = (models) => [["", "All models"], ...named(models)];

/** Buttons of which one is pressed. Options are [value, text]. */
export function choice(label, options, chosen, choose) {
  return h("div.choice", { role: "group", "aria-label": label }, options.map(([value, text]) =>
    h("button", { key: value, type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text)));
}

/** Sets a control from the address, unless somebody is typing in it. */
export function show(control, value = "") {
  const isTyping = control === document.activeElement && control.dataset.typing;
  if (!isTyping && control.value !== value) control.value = value;
}

/** Calls `use` with the text when typing pauses. */
export function whenTyped(input, use) {
  let timer;
  input.oninput = () => {
    input.dataset.typing = "yes";
    clearTimeout(timer);
    timer = setTimeout(() => {
      delete input.dataset.typing;
      if (input.isConnected) use(input.value.trim());
    }, 250);
  };
  return input;
}

export function setOptions(select, options, chosen = "") {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  patch(select, all.map(([value, text]) => h("option", { key: value, value }, text)));
  select.value = chosen;
}

/**
 * A dialog with a button for each of `actions`; Enter presses the first. It stays open and shows
 * the message of an action that throws. Resolves to whether an action was carried out.
 */
export function modal(title, content, actions = {}) {
  const problem = h("p.notice.bad", { role: "alert", hidden: true });
  const buttons = Object.keys(actions).map((name, place) => h(place ? "button.danger" : "button.primary", { value: name }, name));
  let isBusy = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await actions[event.submitter.value]();
      dialog.close("done");
    } catch (error) {
      Object.assign(problem, { textContent: error.message, hidden: false });
    }
    isBusy = false;
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, buttons.length ? "Cancel" : "Close");
  const dialog = h("dialog", { "aria-label": title },
    h("form", { onsubmit }, h("h2", null, title), content, problem, h("div.row", null, buttons, cancel)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}

export function whyReadOnly(about) {
  return about.live
    ? ["This console is read-only. To review alarms and correct labels here, start ", h("code", null, "streameval serve"), " with ",
      h("code", null, "--token-file FILE"), "."]
    : [h("code", null, "streameval view"), " only reads. To review alarms and correct labels, open the console of a sidecar that has ",
      h("code", null, "--token-file"), "."];
}
