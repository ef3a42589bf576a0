// Tries another threshold or frame count on the kept frames. It changes nothing.

import { change, closeUpOf, link } from "./address.js";
import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { count, isFiniteScore, plural, words } from "./format.js";
import { stamp, zone } from "./time.js";
import { badge, empty, field, named, quiet, setOptions, show, table, time, whenTyped } from "./widgets.js";

const COUNTS = { detected: "Faults detected", missed: "Faults missed", false_alarms: "False alarms" };

function comparison({ now, tried }) {
  const signed = (n) => (n ? `${n > 0 ? "+" : "−"}${count(Math.abs(n))}` : "same");
  return table(["", "Now", "What if", "Change"], Object.entries(COUNTS).map(([key, name]) =>
    [key, name, count(now[key]), h("strong", null, count(tried[key])), signed(tried[key] - now[key])]));
}

function changes({ changed, changed_left_out: rest }, keys) {
  return changed.length > 0 && h("ul.changes", null, changed.map((row) =>
    h("li", null, link({ view: "asset", ...closeUpOf(row), ...keys }, null, time(row.t)), ` ${row.id ?? "fault"}: ${words(row.verdict)} → `, badge(row.would_be))),
  rest > 0 && h("li.quiet", null, `and ${count(rest)} more`));
}

export function whatIfPanel() {
  let [state, fleet, kept] = [null, null, null];
  const set = (keys) => change({ try: model.value, ...keys }, "what if");
  const model = h("select", { onchange: () => change({ try: model.value, threshold: null, frames: null }) });
  const threshold = whenTyped(h("input", { type: "number", step: "any" }), (text) => threshold.validity.valid && set({ threshold: text }));
  const frames = whenTyped(h("input", { type: "number", min: 1, step: 1 }), (text) => frames.validity.valid && set({ frames: text }));
  const slider = h("input", { type: "range", "aria-label": "Move the threshold" });
  slider.oninput = () => {
    threshold.value = slider.value;
    threshold.dispatchEvent(new Event("input"));
  };
  const [result, onAll] = [h("div.outcome"), h("div")];
  const reset = h("button", { onclick: () => change({ try: null, threshold: null, frames: null }) }, "Reset");
  const element = h("div.panel", { id: "what-if" },
    h("div.filters", null, field("Model", model), field("Threshold", threshold), h("div.field.wide", null, slider), field("Frames in a row", frames), reset), result, onAll);

  /** One request for each asset, so that none is long. */
  async function tryOnAll(question) {
    const run = (fleet = { key: JSON.stringify(question), done: 0, cut: 0, now: {}, tried: {} });
    try {
      run.assets = (await get("assets", { model: question.model })).assets;
      for (const asset of run.assets) {
        const answer = await get("what-if", { ...question, asset });
        if (fleet !== run || !element.isConnected) return;
        for (const side of ["now", "tried"]) for (const key of Object.keys(COUNTS)) run[side][key] = (run[side][key] ?? 0) + answer[side][key];
        run.done++;
        run.cut += answer.is_cut;
        drawFleet(question);
      }
    } catch (error) {
      run.problem = error.message;
      drawFleet(question);
    }
  }

  function drawFleet(question) {
    if (fleet?.key !== JSON.stringify(question)) fleet = null;
    patch(onAll, question && h("p.row", null, h("button", { onclick: () => tryOnAll(question) }, "Try it on every asset"),
      fleet?.assets && h("span.quiet", { role: "status" }, `${count(fleet.done)} of ${plural(fleet.assets.length, "asset")}`,
        fleet.cut > 0 && `; on ${count(fleet.cut)}, only the newest frames`, fleet.problem && `; it stopped: ${fleet.problem}`)),
    fleet?.done > 0 && h("div.outcome", null, comparison(fleet)));
  }

  function setSlider(stream, series, value) {
    const values = [...(series?.score ?? []), stream.points.at(-1).threshold, value].filter(isFiniteScore);
    const room = (Math.max(...values) - Math.min(...values)) / 10; // so that it can move both ways
    const [low, high] = [Math.min(...values) - room, Math.max(...values) + room];
    const step = 10 ** Math.floor(Math.log10((high - low || 1) / 50));
    if (slider !== document.activeElement) Object.assign(slider, { step, min: +(Math.floor(low / step) * step).toPrecision(12), max: +(Math.ceil(high / step) * step).toPrecision(12) });
    if (!threshold.dataset.typing) slider.value = value;
  }

  /** Resolves to what the chart draws of it, and a function that draws the panel. */
  async function load(parameters, { timeline, series, between }) {
    const streams = timeline.streams.filter((stream) => stream.has_frames && !stream.shadow_of);
    const followed = timeline.streams.find((each) => each.model === parameters.model)?.shadow_of;
    const stream = streams.find((each) => each.model === (parameters.try ?? followed ?? parameters.model)) ?? streams[0];
    const question = stream && (parameters.threshold || parameters.frames) && { model: stream.model, threshold: parameters.threshold, frames: parameters.frames };
    // It reads all of the asset's frames, so a refresh asks again only for new labels or, rarely, new frames.
    const key = JSON.stringify([question, parameters.from, parameters.until, parameters.window, parameters.at, timeline.labels.map((label) => [label.key, label.rev])]);
    if (question && (kept?.key !== key || Date.now() - kept.at > 30000)) {
      state = await get("what-if", { ...question, asset: timeline.asset, ...between }).catch((error) => ({ problem: error.message }));
      kept = { key, at: Date.now() };
    }
    const answer = question && state;
    const tried = answer?.alarms && { model: stream.model, threshold: parameters.threshold && +parameters.threshold, alarms: new Map(Object.entries(answer.alarms)) };
    return [tried, () => {
      element.parentElement.hidden = !stream;
      if (!stream) return;
      const point = stream.points.at(-1);
      setOptions(model, named(streams.map((each) => each.model)), stream.model);
      show(threshold, parameters.threshold ?? String(point.threshold));
      show(frames, parameters.frames ?? String(point.frames));
      setSlider(stream, series.get(stream), +(parameters.threshold ?? point.threshold));
      if (!answer) patch(result, quiet("Move the threshold or the frame count to see what the kept frames would have given. Nothing is changed."));
      else if (answer.problem) patch(result, h("p.notice.bad", null, answer.problem));
      else if (!answer.frames) patch(result, empty("No frames of this model are kept, so there is nothing to try. A sidecar keeps them with --state."));
      else {
        patch(result,
          h("div", null, comparison(answer), quiet(`On this asset's ${answer.is_cut ? "newest " : ""}${plural(answer.frames, "kept frame")}, ${stamp(answer.from)} to ${stamp(answer.until)} ${zone()}.`),
            changes(answer, { try: stream.model, threshold: parameters.threshold, frames: parameters.frames })),
          h("div", null, quiet("To watch it live, paste this shadow into the settings and send the sidecar SIGHUP."), h("pre", { tabindex: 0 }, answer.shadow),
            navigator.clipboard && h("button", { onclick: () => navigator.clipboard.writeText(answer.shadow) }, "Copy")));
      }
      drawFleet(answer?.frames ? question : null);
    }];
  }

  return { element, load };
}
