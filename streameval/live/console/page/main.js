// The frame around the views: tabs, refreshing, and how old the figures are.
//
// A view is a function of its root element. It returns `load(parameters, about)`, which fetches
// and resolves to a function that draws. An answer that a newer one has overtaken is not drawn.

import { current, link, onChange, reload } from "./address.js";
import { Refusal, get } from "./api.js";
import { assetView } from "./asset.js";
import { h, patch } from "./dom.js";
import { duration } from "./format.js";
import { overview } from "./overview.js";
import { reviewView } from "./review.js";
import { sourcesView } from "./sources.js";
import { LOCAL, setZone, zone } from "./time.js";
import { forget, token } from "./token.js";
import { verdictList } from "./verdict_list.js";
import { modal, named, setOptions, whyReadOnly } from "./widgets.js";

const REFRESH_MS = 3000;
const LONGEST_PAUSE_MS = 15000;
const OLD_MS = 10000;
const VIEWS = new Map([
  ["overview", ["Overview", overview]],
  ["verdicts", ["Verdicts", verdictList]],
  ["review", ["Review", reviewView]],
  ["sources", ["Sources", sourcesView]],
  ["asset", ["Asset", assetView]],
]);

const byId = (id) => document.getElementById(id);
let shown = null; // { identity, load }
let about = null;
let latest = 0;
let answeredAt = null;
let failure = null;
let timer;

function open(parameters) {
  const name = VIEWS.has(parameters.view) ? parameters.view : "overview";
  const [title, view] = VIEWS.get(name);
  const identity = name === "asset" ? `asset ${parameters.asset}` : name;
  if (identity !== shown?.identity) {
    const root = h("div");
    byId("view").replaceChildren(root);
    if (shown) {
      if (document.activeElement === document.body) byId("view").focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    shown = { identity, load: view(root) };
    document.title = `${name === "asset" ? parameters.asset : title} · streameval`;
  }
  const tabs = [...VIEWS].filter(([key]) => key !== "asset" && (key !== "sources" || about?.sources || key === name));
  patch(byId("tabs"), tabs.map(([key, [text]]) =>
    link({ view: key === "overview" ? null : key }, { key, "aria-current": key === name && "page" }, text)));
}

async function refresh() {
  const request = ++latest;
  const began = performance.now();
  clearTimeout(timer);
  open(current());
  try {
    about = await get("about");
    if (request !== latest) return;
    open(current());
    const draw = await shown.load(current(), about);
    if (request !== latest) return;
    [answeredAt, failure] = [Date.now(), null];
    draw();
  } catch (error) {
    if (request !== latest) return;
    failure = error;
  }
  showCondition();
  showAccess();
  // The sidecar's time comes out of inference: a hidden tab asks nothing, and a slow answer is asked for less often.
  const pause = Math.min(Math.max(REFRESH_MS, 10 * (performance.now() - began)), failure ? REFRESH_MS : LONGEST_PAUSE_MS);
  if (!document.hidden && (about?.live || (failure && !(failure instanceof Refusal)))) timer = setTimeout(refresh, pause);
}

/** Runs every second by itself, because a sidecar that hangs gives no answer to act on. */
function showCondition() {
  const age = answeredAt === null ? 0 : Date.now() - answeredAt;
  const old = about?.live && age > OLD_MS && `${duration(Math.floor(age / 1000))} old`;
  const isRefused = failure instanceof Refusal;
  let [text, kind, problem] = [about?.live ? "live" : "recorded", about?.live ? "good" : "plain", ""];
  if (isRefused) [text, kind, problem] = ["not shown", "warn", `${failure.message}.`];
  else if (failure) [text, kind, problem] = [old ? `no answer, ${old}` : "no answer", "bad", `No figures from the sidecar (${failure.message}).`];
  else if (answeredAt === null) [text, kind] = ["connecting", "plain"];
  else if (old) [text, kind] = [old, "warn"];
  else if (about.problems.length) [text, kind, problem] = ["not ready", "bad", about.problems.join("; ")];
  patch(byId("connection"), text);
  byId("connection").className = `badge ${kind}`;
  patch(byId("problem"), problem);
  byId("problem").hidden = !problem;
  document.body.classList.toggle("stale", Boolean(failure) || (Boolean(old) && age > LONGEST_PAUSE_MS + OLD_MS));
}

function showAccess() {
  if (!about) return;
  patch(byId("access"),
    !about.writing && h("button.slight", { onclick: () => modal("Read-only", h("p", null, whyReadOnly(about))) }, "Read-only"),
    token() && h("button.slight", { key: "forget", onclick: () => { forget(); reload(); } }, "Forget token"));
  patch(byId("footer"), `streameval ${about.version}. Times are in ${zone()}, by each asset's own clock. `,
    !token() && ["metrics", "summary"].map((route) => [h("a", { href: route }, route), " "]));
}

setOptions(byId("zone"), named(["UTC", LOCAL]), zone());
byId("zone").onchange = () => {
  setZone(byId("zone").value);
  refresh();
};
document.onvisibilitychange = () => document.hidden || refresh();
onChange(refresh);
setInterval(showCondition, 1000);
refresh();
