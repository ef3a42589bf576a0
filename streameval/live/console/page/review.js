// The queue of unreviewed alarms: one close-up at a time, judged by a click or a key.

import { assetAddress, change, closeUpOf, current, link, note, reload } from "./address.js";
import { get, newId, post } from "./api.js";
import { closeUpCard } from "./asset.js";
import { Chart } from "./chart.js";
import { chartLoader } from "./chart_data.js";
import { h, patch } from "./dom.js";
import { capital, count, duration, plural, streamName } from "./format.js";
import { rfc3339, seconds, stamp } from "./time.js";
import { choice, empty, field, modelOptions, setOptions, show, time, whenTyped, whyReadOnly } from "./widgets.js";

const VERDICTS = { r: "real", n: "nuisance", u: "unsure" };
const ORDERS = [["newest", "Newest first"], ["sample", "Random sample"]];

const nameOf = (row) => JSON.stringify([row.asset, row.model, row.class, row.t]);

function alarmNamed(text) {
  try {
    const [asset, model, cls, t] = JSON.parse(text);
    return { asset, model, class: cls, stream_class: cls, kind: "alarm", t };
  } catch {
    return null;
  }
}

export function reviewView(root) {
  // `shown` is the alarm on the screen. The address pins it, so that a new alarm cannot take its place under a key.
  let [shown, queue, about, range, isBusy] = [null, [], null, null, false];
  const done = [];
  const filter = (changes, gesture) => change({ ...changes, alarm: null }, gesture);
  const asset = whenTyped(h("input", { type: "search", placeholder: "All assets" }), (search) => filter({ search, asset: null }, "search"));
  const model = h("select", { onchange: () => filter({ model: model.value }) });
  const leaveField = ({ key }) => { if (["Enter", "Escape"].includes(key)) chart.canvas.focus({ preventScroll: true }); };
  const remark = h("input", { maxlength: 256, placeholder: "Optional", onkeydown: leaveField });
  const by = h("input", { maxlength: 256, placeholder: "Optional", value: localStorage.getItem("streameval name") ?? "", onkeydown: leaveField });
  const [orders, head, list, status, notice, nothing] = [h("div"), h("div"), h("div.panel.queue"), h("p.row", { role: "status" }), h("div"), h("div")];
  const chart = new Chart({ onRange: (from, until) => { range = { name: nameOf(shown), from: rfc3339(from), until: rfc3339(until) }; reload(); } });
  const loadChart = chartLoader(chart);

  /** One write at a time, and none until the alarm that it is about has been drawn. */
  async function write(work) {
    if (isBusy || !about.writing) return;
    isBusy = true;
    try {
      await work();
      await reload();
    } catch (error) {
      patch(status, h("span.notice.bad", null, error.message));
    }
    isBusy = false;
  }

  function following(row) {
    const others = queue.filter((other) => other.asset !== row.asset || seconds(other.t) > seconds(row.end) || seconds(other.end) < seconds(row.t));
    const place = queue.findIndex((other) => nameOf(other) === nameOf(row));
    return others.find((other) => queue.indexOf(other) > place) ?? others[0];
  }

  const judge = (verdict) => shown && write(async () => {
    const [row, next] = [shown, following(shown)];
    const record = { type: "review", asset: row.asset, t: row.t, end: row.end, id: newId("review"), verdict };
    if (remark.value.trim()) record.note = remark.value.trim();
    if (by.value.trim()) record.by = by.value.trim();
    if (current().order === "sample" && row.drawn) record.sampled = true;
    await post({ ...record, rev: 0n });
    localStorage.setItem("streameval name", by.value.trim());
    done.push({ row, record });
    [shown, remark.value] = [null, ""];
    patch(status, `Marked ${row.asset} at ${stamp(row.t)} as ${verdict}.`);
    note({ alarm: next && nameOf(next) });
  });

  const undo = () => done.length > 0 && write(async () => {
    const { row, record } = done.at(-1);
    await post({ ...record, retracted: true, rev: 1n });
    done.pop();
    [shown, remark.value] = [null, record.note ?? ""];
    patch(status, `Took back the review of ${row.asset} at ${stamp(row.t)}.`);
    note({ alarm: nameOf(row) });
  });

  function skip(step) {
    const next = shown && queue[queue.findIndex((row) => nameOf(row) === nameOf(shown)) + step];
    if (next && !isBusy) change({ alarm: nameOf(next) }, "skip");
  }

  const keyed = (selector, text, key, onclick) => h(selector, { onclick, "aria-keyshortcuts": key }, text, h("kbd", { "aria-hidden": "true" }, key.toUpperCase()));
  const buttons = Object.entries(VERDICTS).map(([key, verdict]) => keyed(`button.judge.${verdict}`, capital(verdict), key, () => judge(verdict)));
  const undoButton = keyed("button", "Undo", "z", undo);
  const panel = h("div.panel", { hidden: true }, head, h("div.filters.decide", null, h("div.row", null, buttons, keyed("button", "Skip", "j", () => skip(1))), field("Note", remark), field("Your name", by)), chart.element);
  root.append(h("div.heading", null, h("h1", null, "Review"), orders),
    h("div.filters", null, field("Asset", asset), field("Model", model)), notice,
    h("div.split", null, h("div", null, nothing, panel, h("div.heading.last", null, status, undoButton)), list));

  addEventListener("keydown", function onKey(event) {
    if (!root.isConnected) return removeEventListener("keydown", onKey);
    const key = event.key.toLowerCase();
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return null;
    return VERDICTS[key] ? judge(VERDICTS[key]) : { z: undo, j: () => skip(1), k: () => skip(-1) }[key]?.();
  });

  function drawList({ alarms, unreviewed }, parameters) {
    patch(list, h("h2", null, `${plural(unreviewed, "alarm")} to review`),
      h("ol", null, alarms.map((row) => h("li", { key: nameOf(row) },
        link({ ...parameters, alarm: nameOf(row) }, { "aria-current": shown && nameOf(row) === nameOf(shown) && "true" },
          h("strong.clipped", null, row.asset), h("span.quiet.clipped", null, streamName(row.model, row.class)),
          h("span.quiet", null, time(row.t)), h("span.quiet", null, duration(seconds(row.end) - seconds(row.t))))))),
      unreviewed > alarms.length && empty(`and ${count(unreviewed - alarms.length)} more`));
  }

  return async (parameters, given) => {
    about = given;
    const order = parameters.order ?? "newest";
    if (shown && parameters.alarm !== nameOf(shown)) shown = null;
    show(asset, parameters.asset ?? parameters.search);
    setOptions(model, modelOptions(about.models), parameters.model);
    patch(orders, choice("Order", ORDERS, order, (value) => filter({ order: value === "newest" ? null : value })));
    patch(notice, !about.writing && h("p.notice", null, whyReadOnly(about)));
    const page = await get("queue", { order, asset: parameters.asset, search: parameters.search, model: parameters.model });
    let story = null;
    for (const row of [alarmNamed(parameters.alarm), page.alarms[0]]) {
      if (row && !story?.verdict) story = await get("close-up", closeUpOf(row));
    }
    const row = story?.verdict;
    const { from, until } = row && range?.name === nameOf(row) ? range : story ?? {};
    const data = row && await loadChart({ asset: row.asset, first: row.model, from, until });
    return () => {
      [shown, queue, panel.hidden, undoButton.hidden] = [row, page.alarms, !row, !done.length];
      for (const control of [...buttons, remark, by]) control.disabled = !about.writing;
      note({ alarm: row && nameOf(row) });
      drawList(page, parameters);
      patch(nothing, !row && h("div.panel", null, empty(order === "sample" ? "No alarm of the random sample waits for a review."
        : "Nothing to review. An alarm comes here when no fault, exclusion or review accounts for it.")));
      if (!row) return;
      patch(head, closeUpCard(story, link(assetAddress(row.asset, closeUpOf(row)), { class: "aside name" }, row.asset), true));
      chart.show({ ...data, focus: { ...row, span: story.span } });
    };
  };
}
