// One asset: its timeline, a verdict's close-up, what-if, and its labels and verdicts.

import { assetAddress, change, link, reload } from "./address.js";
import { get } from "./api.js";
import { Chart } from "./chart.js";
import { chartLoader } from "./chart_data.js";
import { h, patch } from "./dom.js";
import { count, streamName } from "./format.js";
import { NAMES, editLabel } from "./label_form.js";
import { rfc3339, snap, zone } from "./time.js";
import { verdictTable } from "./verdict_table.js";
import { whatIfPanel } from "./what_if.js";
import { badge, choice, empty, modal, modelOptions, named, reviewBadge, section, setOptions, table, time, whyReadOnly } from "./widgets.js";

const WINDOWS = ["10m", "1h", "24h", "7d", "30d", "all"];
const NO_CLOSE_UP = { at: null, kind: null, class: null, stream: null };

/** In the queue an alarm is not called false, since that is what the reviewer is asked. */
export function closeUpCard({ verdict: row, words }, more, isQueued = false) {
  return h("div.close-up", null,
    h("div.row", null, badge(isQueued && row.review === "unreviewed" ? row.review : row.verdict), reviewBadge(row),
      h("strong", null, streamName(row.model, row.stream_class)),
      h("span.quiet", null, row.kind === "fault" ? `${row.class === "any" ? "" : `${row.class} `}fault${row.id ? ` ${row.id}` : ""} at ` : "alarm at ", time(row.t), ` ${zone()}`), more),
    h("p.story", null, words.join(" ")));
}

function labelTable({ labels, labels_left_out: rest }, edit) {
  const rows = labels.slice(-50).reverse().map((label) => [label.key, label.type === "review" ? badge(label.verdict) : NAMES[label.type],
    time(label.t), label.open ? "open" : label.end ? time(label.end) : "",
    [label.class !== "any" && label.class, label.reason, label.note, label.by && `by ${label.by}`, label.asset === "*" && "every asset"].filter(Boolean).join(", "),
    label.id && h("span.name", null, label.id), edit && h("button.slight", { onclick: () => edit({ label }) }, "Edit")]);
  const more = rest + labels.length - rows.length;
  return rows.length ? [table(["Label", "Start", "End", "Detail", "Id", ""], rows), more > 0 && empty(`${count(more)} more; zoom in to list them.`)]
    : empty("No labels in this range.");
}

export function assetView(root) {
  let [about, timeline] = [null, null];
  const [title, closeUp, windows, tools, more, saved] = [h("h1"), h("div", { id: "close-up" }), h("div"), h("div.row"), h("p.pager"), h("p.notice.good", { role: "status", hidden: true })];
  const [labels, verdicts, rest] = [h("div.panel.rows.scroll", { id: "labels" }), h("div.panel.rows", { id: "verdicts" }), h("p.quiet")];
  const model = h("select", { "aria-label": "Models to draw", onchange: () => change({ model: model.value, ...NO_CLOSE_UP, ...chartRange() }) });
  const chartRange = () => ({ from: rfc3339(chart.range[0]), until: rfc3339(chart.range[1]), window: null });

  async function edit(draft) {
    if (!about.writing) return modal("Read-only", h("p", null, whyReadOnly(about)));
    const outcome = await editLabel(timeline.asset, timeline.classes, draft);
    Object.assign(saved, { textContent: outcome, hidden: !outcome });
    return outcome && reload();
  }

  function add(type) {
    const [from, until] = chart.range;
    return edit({ type, span: [0.45, 0.55].map((share) => snap(from + share * (until - from), (until - from) / 100)) });
  }

  const chart = new Chart({ onRange: () => change(chartRange(), "zoom"), onEdit: edit });
  const [loadChart, whatIf] = [chartLoader(chart), whatIfPanel()];
  const body = h("div", { hidden: true }, closeUp, saved, h("div.panel", null, chart.element, rest),
    section("What if", null, whatIf.element), section("Labels in this range", tools, labels), section("Verdicts in this range", null, verdicts, more));
  const absent = h("div");
  root.append(h("div.heading", null, title, h("div.row", null, model, windows)), absent, body);

  return async (parameters, given) => {
    about = given;
    const { asset, at, kind, stream } = parameters;
    if (!timeline) patch(title, asset);
    const story = at && await get("close-up", { asset, model: parameters.model, class: parameters.class, stream, kind, at });
    const isChosen = parameters.from || parameters.until || parameters.window;
    const range = story && !isChosen ? { from: story.from, until: story.until } : { from: parameters.from, until: parameters.until, window: parameters.window };
    const data = await loadChart({ asset, ...(story ? { first: parameters.model } : { model: parameters.model }), ...range });
    const listed = await get("verdicts", { asset, model: story ? null : parameters.model, ...data.between, limit: 15 });
    const [tried, drawWhatIf] = await whatIf.load(parameters, data);
    return () => {
      timeline = data.timeline;
      patch(title, timeline.asset); // the address may hold a former name
      body.hidden = timeline.clock === null;
      patch(absent, body.hidden && h("div.panel", null, empty(badge("silent"), " This asset has never reported.")));
      setOptions(model, modelOptions(timeline.models), story ? "" : parameters.model);
      patch(windows, choice("Latest", named(WINDOWS), timeline.window, (window) => change({ window, from: null, until: null })));
      const leave = link(assetAddress(asset, data.between), { class: "aside" }, "Close");
      patch(closeUp, story && h("div.panel", null, story.verdict ? closeUpCard(story, leave) : h("p.row", null, story.words.join(" "), leave)));
      chart.show({ ...data, tried, canEdit: about.writing, focus: story?.verdict && { ...story.verdict, span: story.span } });
      patch(rest, timeline.streams_left_out > 0 && `${count(timeline.streams_left_out)} more streams are not drawn. Choose a model above.`);
      drawWhatIf();
      patch(tools, h("button", { onclick: () => add("fault") }, "Add a fault"), h("button", { onclick: () => add("exclude") }, "Add an exclusion"));
      patch(labels, labelTable(timeline, about.writing && edit));
      patch(verdicts, listed.verdicts.length ? verdictTable(listed.verdicts, { withAsset: false }) : empty("No verdicts in this range."));
      patch(more, link({ view: "verdicts", asset }, null, "All of this asset's verdicts"), link({ view: "review", asset }, null, "Review its alarms"));
    };
  };
}
