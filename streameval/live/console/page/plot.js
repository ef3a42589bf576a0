// One stream's row of a chart: its scores against its thresholds, and its alarms beneath.

import { closeUpOf, query } from "./address.js";
import { h, svg } from "./dom.js";
import { duration, isFiniteScore, plural, score, streamName, words } from "./format.js";
import { bars, crosshair, grid, laneName } from "./lanes.js";
import { seconds, stamp } from "./time.js";
import { tone } from "./widgets.js";

const HEIGHT = 132;
const HEADROOM = 22; // for the verdicts' marks
const STRIP = 20;

export const pointAt = (stream, t) => stream.points.findLast((point) => point.from <= t) ?? stream.points[0];

/** The frame that is furthest toward alarm within `reach` of `t`, or else the nearest that is close. */
export function frameAt(stream, series, t, reach) {
  const sign = stream.direction === "below" ? -1 : 1;
  let [best, nearest] = [null, null];
  series?.t.forEach((at, index) => {
    const frame = { t: at, score: series.score[index] };
    if (frame.score === null) return;
    if (Math.abs(at - t) <= reach && !(best && sign * best.score >= sign * frame.score)) best = frame;
    if (!nearest || Math.abs(at - t) < Math.abs(nearest.t - t)) nearest = frame;
  });
  return best ?? (nearest && Math.abs(nearest.t - t) <= Math.max(4 * reach, stream.period ?? 0) ? nearest : null);
}

function heightScale(scale, stream, series, tried) {
  const levels = stream.points.flatMap((point) => [point.threshold, point.clear_threshold]);
  const seen = series.score.filter((value, index) => series.t[index] >= scale.from && series.t[index] <= scale.until);
  const values = [...seen, ...levels, tried].filter(isFiniteScore);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const span = high - low || 1;
  const y = (value) => +Math.min(HEIGHT, Math.max(0, HEIGHT - 8 - ((value - low) / span) * (HEIGHT - 8 - HEADROOM))).toFixed(1);
  return { low, high, y };
}

function scoreLine(scale, stream, series, y) {
  const breaks = stream.gaps.filter(([from, to]) => to - from > series.bucket).map(([from]) => from);
  let [path, isDown, next] = ["", false, 0];
  series.t.forEach((t, index) => {
    for (; breaks[next] < t; next++) isDown = false;
    const value = series.score[index];
    const x = Math.max(-1e5, Math.min(1e5, scale.x(t))).toFixed(1);
    if (value !== null) path += isDown ? `L${x} ${y(value)}` : `M${x} ${y(value)}h0`;
    isDown = value !== null;
  });
  const isSparse = !series.bucket && series.t.length * 5 < scale.width;
  return [svg("path.score", { d: path }), isSparse && series.t.map((t, index) =>
    series.score[index] !== null && svg("circle.frame", { cx: scale.x(t), cy: y(series.score[index]), r: 2.2 }))];
}

function levelLine(kind, scale, points, key, y) {
  const steps = points.map((point, index) => point[key] !== null && `${index && points[index - 1][key] !== null ? "L" : "M"}${scale.x(Math.max(point.from, scale.from))} ${y(point[key])}` +
    `H${scale.x(Math.min(points[index + 1]?.from ?? Infinity, scale.until))}`);
  return svg(`path.${kind}`, { d: steps.filter(Boolean).join("") });
}

function scores(scale, stream, series, { cursor, threshold }) {
  const { low, high, y } = heightScale(scale, stream, series, threshold);
  const level = pointAt(stream, scale.from).threshold;
  const frame = cursor !== null && frameAt(stream, series, cursor, 2 * scale.perPixel);
  const isLeft = frame && scale.x(frame.t) > scale.width - 110;
  const short = (value) => String(+value.toPrecision(3));
  return [
    [low, high].map((value) => Math.abs(y(value) - y(level)) > 12 && laneName(scale, y(value) + 4, short(value))),
    svg("text.side.level", { x: scale.left - 6, y: y(level) + 4 }, String(level).length > 7 ? short(level) : level),
    svg("svg", { key: "plot", x: scale.left, width: scale.width - scale.left, height: HEIGHT, viewBox: `${scale.left} 0 ${scale.width - scale.left} ${HEIGHT}` },
      levelLine("clear", scale, stream.points, "clear_threshold", y), levelLine("threshold", scale, stream.points, "threshold", y),
      typeof threshold === "number" && svg("path.tried-level", { d: `M${scale.left} ${y(threshold)}H${scale.width}` }),
      scoreLine(scale, stream, series, y),
      frame && svg("g.value", null, svg("circle", { cx: scale.x(frame.t), cy: y(frame.score), r: 4 }),
        svg("text", { x: scale.x(frame.t) + (isLeft ? -9 : 9), y: Math.max(13, y(frame.score) - 7), "text-anchor": isLeft ? "end" : "start" },
          score(frame.score, pointAt(stream, frame.t).threshold)))),
  ];
}

function marks(scale, verdicts, y) {
  let taken = -Infinity;
  // Where two would overlap, the miss is the one to see.
  const faults = verdicts.filter((row) => row.kind === "fault" && seconds(row.t) >= scale.from && seconds(row.t) <= scale.until).reverse();
  const misses = faults.filter((row) => row.verdict === "missed").map((row) => scale.x(seconds(row.t)));
  return faults.map((row) => {
    const x = scale.x(seconds(row.t));
    if (x - taken < 15 || (row.verdict !== "missed" && misses.some((miss) => Math.abs(miss - x) < 15))) return null;
    taken = x;
    return svg(`a.mark.${tone(row.verdict).name}`, { href: query({ view: "asset", ...closeUpOf(row) }), tabindex: -1 },
      svg("circle", { cx: x, cy: y, r: 7 }), svg("text", { x, y: y + 3.5 }, tone(row.verdict).sign), svg("title", null, `${words(row.verdict)}: ${row.why}`));
  });
}

function caption(scale, stream, series) {
  const frozen = stream.known_from > Math.max(scale.from, stream.start) ? `; alarms and gaps before ${stamp(stream.known_from)} are past the horizon, and not drawn` : "";
  return (stream.has_frames ? scoresCaption(scale, stream, series) : `sends ${stream.assumed ? "alarms alone" : "heartbeats and alarms"}, with no scores`) + frozen;
}

function scoresCaption(scale, stream, series) {
  const point = pointAt(stream, scale.until);
  const rule = `alarm at ${plural(point.frames, "frame")} ${stream.direction === "below" ? "≤" : "≥"} ${point.threshold}${stream.points.length > 1 ? ", changed in this range" : ""}`;
  if (!series) return rule;
  if (series.kept_from === null) return `${rule}; its frames are not kept, so only its intervals are drawn`;
  const isGone = series.kept_from > Math.max(scale.from, stream.start) + (stream.period ?? 0);
  return [rule, isGone && `frames before ${stamp(series.kept_from)} are gone, so there only its intervals are drawn`,
    series.bucket > 0 && `least and greatest of each ${duration(series.bucket)}`].filter(Boolean).join("; ");
}

/** `tried` has the threshold and the alarms of a what-if, if it is about this stream. */
export function streamRow(scale, timeline, stream, series, { cursor, verdicts, focus, tried }) {
  const top = series?.t.length ? HEIGHT + 2 : 0;
  const height = top + STRIP * (tried ? 2 : 1);
  const ground = (y, size) => [svg("rect.ground", { x: scale.left, y, width: scale.width - scale.left, height: size }), grid(scale, y, size)];
  const name = streamName(stream.model, stream.class);
  return h("div.stream", { key: JSON.stringify([stream.model, stream.class]) },
    h("p", null, h("strong", null, name), h("span.quiet", null, ` ${stream.shadow_of ? `shadow of ${stream.shadow_of}; ` : ""}${caption(scale, stream, series)}`)),
    svg("svg", { width: scale.width, height, role: "img", "aria-label": `Scores and alarms of ${name}` },
      top > 0 && [ground(0, HEIGHT), bars("window", scale, stream.windows, 0, HEIGHT), bars("faulty", scale, stream.faults, 0, HEIGHT),
        bars("excluded.faint", scale, timeline.exclusions, 0, HEIGHT), bars("gap", scale, stream.gaps, 0, HEIGHT)],
      ground(top, STRIP - 2), laneName(scale, top + 13, "alarms"), bars("gap", scale, stream.gaps, top, STRIP - 2),
      bars("alarm", scale, stream.alarms, top + 2, STRIP - 6),
      tried && [ground(top + STRIP, STRIP - 2), laneName(scale, top + STRIP + 13, "what if"), bars("tried", scale, tried.alarms, top + STRIP + 2, STRIP - 6)],
      focus && bars("focus", scale, [focus], 1, top + STRIP - 4), crosshair(scale, cursor, height),
      top > 0 && scores(scale, stream, series, { cursor, threshold: tried?.threshold }),
      marks(scale, verdicts, top ? 9 : top + 9)));
}
