// The rows of a chart that hold spans: the time axis and the ground truth.
//
// A `scale` has `from`, `until`, `left`, `width`, `x(t)` and `ticks`.

import { h, svg } from "./dom.js";
import { stamp } from "./time.js";
import { tone } from "./widgets.js";

const LANE = 24;
const CHARACTER = 7.8; // pixels, near enough to tell whether a name fits
const LEGEND = {
  score: "score", threshold: "threshold", alarm: "alarm", fault: "fault", window: "its window",
  excluded: "excluded", gap: "no data", covered: "covered",
};

export function legend(kinds) {
  const sample = (kind) => (["score", "threshold"].includes(kind) ? svg(`path.${kind}`, { d: "M0 6H18" })
    : svg(`rect.${kind}`, { x: 1, y: 1, width: 16, height: 10, rx: kind === "fault" ? 4 : 0 }));
  return h("div.legend", null, kinds.map((kind) => h("span", null, svg("svg", { width: 18, height: 12, "aria-hidden": "true" }, sample(kind)), LEGEND[kind])));
}

/** Its left edge and width in pixels, cut to the plot; null if it is out of view. An instant stays visible. */
export function extent(scale, from, to) {
  if (to < scale.from || from > scale.until) return null;
  const [left, right] = [scale.x(Math.max(from, scale.from)), scale.x(Math.min(to, scale.until))];
  return { x: left, width: Math.max(2, right - left) };
}

/** Many spans as one element. */
export function bars(kind, scale, spans, y, height) {
  const boxes = spans.map(([from, to]) => extent(scale, from, to)).filter(Boolean);
  return boxes.length > 0 && svg(`path.${kind}`, { d: boxes.map(({ x, width }) => `M${x.toFixed(1)} ${y}h${width.toFixed(1)}v${height}h${-width.toFixed(1)}z`).join("") });
}

function namedBar(kind, scale, [from, to], y, name, more) {
  const box = extent(scale, from, to);
  const room = box && Math.floor((box.width - 8) / (CHARACTER * (/[^\0-\u024f✓▲○]/.test(name) ? 1.9 : 1)));
  const text = box && (name.length <= room ? name : room > 4 ? `${name.slice(0, room - 1)}…` : room > 0 && more?.sign);
  return box && svg("g", { key: more?.key, "data-label": more?.key },
    svg(`rect.${kind}`, { ...box, y: y + 3, height: LANE - 6, rx: kind === "fault" ? 4 : 0 }),
    text && svg(`text.on-${kind}`, { x: box.x + 4, y: y + 16 }, text), svg("title", null, name));
}

export const grid = (scale, y, height) => svg("path.grid", { d: scale.ticks.map(([t]) => `M${scale.x(t).toFixed(1)} ${y}v${height}`).join("") });
export const crosshair = (scale, t, height) => t !== null && svg("path.crosshair", { d: `M${scale.x(t)} 0v${height}` });
export const laneName = (scale, y, text) => svg("text.side", { x: scale.left - 6, y }, text);

export function axis(scale, cursor) {
  const clear = (x) => x > scale.left + 14 && x < scale.width - 20;
  const middle = cursor === null ? null : Math.min(Math.max(scale.x(cursor), 84), scale.width - 84);
  return svg("svg.axis", { width: scale.width, height: 22, "aria-hidden": "true" },
    scale.ticks.map(([t, text]) => clear(scale.x(t)) && svg("text.tick", { x: scale.x(t), y: 15 }, text)),
    middle !== null && svg("g.now", null, svg("rect", { x: middle - 84, y: 1, width: 168, height: 20, rx: 4 }),
      svg("text", { x: middle, y: 15 }, stamp(cursor, scale.until - scale.from < 600))));
}

/** Faults, exclusions, reviews and regimes. `draft` is a label that is being dragged. */
export function truth(scale, timeline, { cursor, draft, canEdit }) {
  const own = (type) => timeline.labels.filter((label) => label.type === type && label.key !== draft?.label?.key);
  const drafted = (type, y) => draft?.type === type && namedBar("draft", scale, draft.span, y, "");
  const lanes = [
    ["faults", "fault", (y) => [
      bars("window", scale, timeline.windows, y + 1, LANE - 2),
      timeline.labels_left_out > 0 && bars("fault", scale, timeline.faults, y + 3, LANE - 6),
      own("fault").map((label) => namedBar("fault", scale, label.span, y, [label.class !== "any" && label.class, label.id].filter(Boolean).join(" ") || "fault", { key: label.key })),
      drafted("fault", y)]],
    ["excluded", "exclude", (y) => [
      bars("excluded", scale, timeline.exclusions, y + 3, LANE - 6),
      own("exclude").map((label) => namedBar("exclusion", scale, label.span, y, label.reason ?? "excluded", { key: label.key })),
      drafted("exclude", y)]],
    own("review").length > 0 && ["reviews", null, (y) => own("review").map((label) => {
      const sign = label.verdict === "unsure" ? "?" : tone(label.verdict).sign;
      return namedBar(label.verdict, scale, label.span, y, `${sign} ${label.verdict}${label.note ? `: ${label.note}` : ""}`, { key: label.key, sign });
    })],
    timeline.regimes.length > 0 && ["regime", null, (y) => timeline.regimes.map(([from, to, name]) => namedBar("regime", scale, [from, to], y, name))],
  ].filter(Boolean);
  const height = lanes.length * LANE;
  return svg("svg.truth", { width: scale.width, height, role: "img", "aria-label": "Ground truth" },
    lanes.map(([name, type, draw], row) => svg("g", { key: name, "data-lane": canEdit && type },
      svg("rect.ground", { x: scale.left, y: row * LANE + 1, width: scale.width - scale.left, height: LANE - 2 }),
      grid(scale, row * LANE, LANE), laneName(scale, row * LANE + 16, name), draw(row * LANE))),
    crosshair(scale, cursor, height));
}
