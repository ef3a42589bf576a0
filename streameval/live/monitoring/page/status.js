// Draws /status and /verdicts. Names come from devices, so they only ever become text nodes.
"use strict";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 15000;
const TONES = {
  alarm: "warn", silent: "bad", running: "good",
  detected: "good", true_alarm: "good", missed: "bad", false_alarm: "warn",
};

const byId = (id) => document.getElementById(id);
const drawn = new Map();
let chosenWindow = new URLSearchParams(location.search).get("window");
let latestRequest = 0;
let lastAnswer = null;
let timer;

function node(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== null && child !== ""));
  return element;
}

// Left alone while its data is the same, a part keeps its focus and its selected text.
function draw(id, data, build) {
  const text = JSON.stringify(data);
  if (drawn.get(id) !== text) byId(id).replaceChildren(...[build(data)].flat());
  drawn.set(id, text);
}

const NO_DATA = "no data";
const count = (n) => n.toLocaleString("en-US");
const plural = (n, word) => `${count(n)} ${word}${n === 1 ? "" : "s"}`;
const digits = (x) => (x === null ? NO_DATA : Math.abs(x) >= 1000 ? count(Math.round(x)) : String(+x.toPrecision(3)));
// Rounding must not turn a model that has missed a fault into a perfect one.
const percent = (x) => (x === null ? NO_DATA : x < 1 && x > 0.999 ? ">99.9%" : `${digits(100 * x)}%`);
const score = (x) => (x === null ? NO_DATA : x < 1 && x > 0.999 ? ">0.999" : x.toFixed(3));
const time = (t) => (t === null ? "never" : node("time", "", t.slice(0, 19).replace("T", " ")));
const badge = (kind, text = kind.replace("_", " ")) => node("span", `badge ${TONES[kind] ?? "quiet"}`, text);
const quiet = (text) => node("p", "quiet", text);

function duration(seconds) {
  if (seconds === null) return NO_DATA;
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${digits(seconds / size)} ${unit}`;
  }
  return seconds > 0 && seconds < 1 ? `${digits(seconds * 1000)} ms` : `${digits(seconds)} s`;
}

// On a narrow screen, which has no room for headings, the cells from `labelledFrom` on carry theirs.
function table(headings, rows, labelledFrom = headings.length) {
  const cell = (content, column) => {
    const element = node("td", "", content);
    if (column >= labelledFrom) element.dataset.label = headings[column].toLowerCase();
    return element;
  };
  return node("table", "",
    node("thead", "", node("tr", "", ...headings.map((heading) => node("th", "", heading)))),
    node("tbody", "", ...rows.map((row) => node("tr", "", ...row.map(cell)))));
}

function figure(name, value, note) {
  return node("div", "", node("dt", "quiet", name), node("dd", "figure", value), node("dd", "quiet", note));
}

function modelCard(name, model, follows, sample) {
  const { events, missed, delay, cost } = model;
  const classes = Object.entries(model.classes).map(([cls, c]) =>
    [cls, `${count(c.events.tp)} of ${count(c.events.tp + c.events.fn)}`, count(c.events.fp), duration(c.delay.p95)]);
  return node("article", "panel",
    node("h3", "", name, follows ? node("span", "quiet", ` shadow of ${follows}`) : null),
    node("dl", "",
      figure("Recall", percent(events.recall), `${count(events.tp)} of ${plural(events.tp + events.fn, "fault")}`),
      figure("Precision", percent(events.precision), `F1 ${score(events.f1)}`),
      figure("False positive rate", percent(events.fpr), `of ${duration(sample)} samples`),
      figure("False alarms per hour", digits(model.false_alarms_per_hour), `per stream; ${count(events.fp)} in all`),
      figure("Median delay", duration(delay.median), `P95 ${duration(delay.p95)}`),
      figure("Cost score", score(cost.score), `never alarming: ${score(cost.score_never)}`)),
    quiet(`Missed: ${missed.silent} silent, ${missed.late} late, ${missed.no_data} with no data. ` +
      `Not judged: ${events.pending} pending, ${events.unwatched} unwatched, ${events.excluded} excluded. ` +
      `Coverage: ${percent(model.coverage)}.`),
    classes.length > 1 ? table(["Class", "Detected", "FP", "P95 delay"], classes) : null);
}

function modelCards({ models, shadows, sample }) {
  const follows = new Map(Object.entries(shadows));
  const cards = Object.entries(models).map(([name, model]) => modelCard(name, model, follows.get(name), sample));
  return cards.length ? cards : node("p", "panel", "No model has sent anything yet. Figures appear with the first frame, heartbeat or alarm.");
}

function streamTable({ streams, found }) {
  if (!streams.length) return quiet("No streams.");
  const rows = streams.map((s) => [badge(s.state), s.asset, s.model, s.class,
    time(s.last_seen), time(s.judged_until), count(s.gaps), count(s.alarms)]);
  const headings = ["State", "Asset", "Model", "Class", "Last seen", "Judged until", "Gaps", "Alarms"];
  const rest = found - streams.length;
  return [table(headings, rows, 3), ...(rest ? [quiet(`${count(rest)} more; find them by name.`)] : [])];
}

function lane(name, data, kinds) {
  const bars = kinds.flatMap((kind) => data[kind].map(([from, to]) => {
    const bar = node("i", kind);
    Object.assign(bar.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
    return bar;
  }));
  const label = node("span", "quiet", name);
  label.title = name;
  return [label, node("div", "lane", ...bars)];
}

function timelines({ timeline, found }) {
  const streamName = (s) => (s.class === "any" ? s.model : `${s.model} / ${s.class}`);
  const assets = timeline.map((asset) => node("div", "asset",
    node("h3", "", asset.asset),
    node("div", "axis quiet", time(asset.from), time(asset.until)),
    ...lane("ground truth", asset, ["exclusions", "faults"]),
    ...asset.streams.flatMap((s) => lane(streamName(s), s, ["covered", "alarms"])),
    asset.streams_left_out ? quiet(`and ${plural(asset.streams_left_out, "more stream")}`) : null));
  if (found > timeline.length) assets.push(quiet(`${plural(found - timeline.length, "more asset")}; find them by name.`));
  return assets.length ? assets : quiet("Nothing to draw.");
}

function verdictTable({ verdicts, next }) {
  const rows = verdicts.map((v) => [badge(v.verdict), time(v.t), v.asset, v.model, v.class, v.why]);
  const older = Object.assign(node("a", "", "Older verdicts, as JSON"), { href: next });
  return [
    rows.length ? table(["Verdict", "Time", "Asset", "Model", "Class", "Reason"], rows, 4)
      : quiet(next ? "None among the latest verdicts." : "No verdicts."),
    ...(next ? [quiet(older)] : []),
  ];
}

function windowButtons({ windows, chosen }) {
  return windows.map((name) => {
    const button = node("button", "", name);
    button.setAttribute("aria-pressed", name === chosen);
    button.onclick = () => {
      chosenWindow = name;
      history.replaceState(null, "", `?${new URLSearchParams({ window: name })}`);
      refresh();
    };
    return button;
  });
}

function show(status, verdicts) {
  const { models, shadows, sample, streams, timeline, input } = status;
  const rejected = Object.values(input.rejected).reduce((sum, n) => sum + n, 0);
  byId("totals").textContent = `${plural(status.assets, "asset")}, ${plural(input.frames, "frame")}, ` +
    `${count(input.late)} late, ${count(rejected)} rejected`;
  byId("figures-note").textContent = status.window === "all" ? "since the start" : `over the last ${status.window}`;
  byId("version").textContent = `streameval ${status.version}.`;
  draw("windows", { windows: status.windows, chosen: status.window }, windowButtons);
  draw("warnings", status.warnings, (texts) => texts.map((text) => node("li", "", text)));
  if (byId("cautions").hidden) byId("cautions").open = status.warnings.length <= 2;
  byId("cautions").hidden = !status.warnings.length;
  byId("warning-count").textContent = `${plural(status.warnings.length, "warning")}: the figures may mislead`;
  draw("models", { models, shadows, sample }, modelCards);
  draw("states", status.states, (states) =>
    Object.entries(states).filter(([, n]) => n).map(([state, n]) => badge(state, `${count(n)} ${state}`)));
  draw("streams", { streams, found: status.streams_found }, streamTable);
  draw("timeline", { timeline, found: status.assets_found }, timelines);
  draw("verdicts", verdicts, verdictTable);
}

function showConnection(text, problem, stale) {
  Object.assign(byId("connection"), { textContent: text, className: `badge ${problem ? "bad" : "good"}` });
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
  document.body.classList.toggle("stale", stale);
}

async function ask(path, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const response = await fetch(`${path}?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

async function refresh() {
  const request = ++latestRequest;
  const began = performance.now();
  clearTimeout(timer);
  try {
    const search = byId("search").value;
    const status = await ask("status", { window: chosenWindow, search });
    const asset = search && status.assets_found === 1 ? status.timeline[0]?.asset : null;
    const verdicts = await ask("verdicts", { asset, verdict: byId("verdict").value, limit: 25 });
    if (request !== latestRequest) return;
    show(status, verdicts);
    lastAnswer = new Date();
    const problem = status.problems.join("; ");
    showConnection(problem ? "not ready" : "live", problem, false);
  } catch (error) {
    if (request !== latestRequest) return;
    const since = lastAnswer ? ` What you see is from ${lastAnswer.toISOString().slice(11, 19)} UTC.` : "";
    showConnection("no answer", `No figures from the sidecar (${error.message}).${since}`, true);
  }
  // The sidecar's time comes out of inference: a hidden tab asks nothing, and a slow answer is asked for less often.
  const pause = Math.min(Math.max(REFRESH_MS, 20 * (performance.now() - began)), TIMEOUT_MS);
  if (!document.hidden) timer = setTimeout(refresh, pause);
}

byId("search").oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 250);
};
byId("verdict").onchange = refresh;
document.onvisibilitychange = () => document.hidden || refresh();
refresh();
