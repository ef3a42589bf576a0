// The first view: figures, the streams that need attention, and the latest verdicts.

import { assetAddress, change, current, go, link, query } from "./address.js";
import { get } from "./api.js";
import { h, patch, svg } from "./dom.js";
import { modelCards } from "./figures.js";
import { count, plural, streamName } from "./format.js";
import { legend } from "./lanes.js";
import { VERDICTS, verdictTable } from "./verdict_table.js";
import { badge, choice, empty, named, quiet, section, setOptions, show, table, time, whenTyped } from "./widgets.js";

const LATEST = 12;

function streamTable({ streams, streams_found: found }, search) {
  if (!streams.length) return empty(search ? `No asset's name holds “${search}”.` : "No streams yet.");
  const rows = streams.map((s) => [JSON.stringify([s.asset, s.model, s.class]), badge(s.state), link(assetAddress(s.asset), { class: "name" }, s.asset),
    h("span.name", null, streamName(s.model, s.class)), time(s.last_seen), time(s.judged_until), count(s.gaps), count(s.alarms)]);
  return [table(["State", "Asset", "Model", "Last seen", "Judged until", "Gaps", "Alarms"], rows, 3),
    found > streams.length && empty(`${count(found - streams.length)} more; find them by name.`)];
}

function lane(name, data, kinds) {
  const bar = (kind) => ([from, to]) => svg(`rect.${kind}`, { x: `${100 * from}%`, width: `${100 * (to - from)}%`, height: "100%" });
  return [h("span.quiet.clipped", { title: name }, name),
    svg("svg.lane", { role: "img", "aria-label": name }, Object.entries(kinds).map(([key, kind]) => data[key].map(bar(kind))))];
}

function timelines({ timeline, assets_found: found }) {
  const assets = timeline.map((asset) => h("div.glance", { key: asset.asset },
    h("h3", null, link(assetAddress(asset.asset, { from: asset.from, until: asset.until }), { class: "name" }, asset.asset)),
    h("div.ends.quiet", null, time(asset.from), time(asset.until)),
    lane("ground truth", asset, { exclusions: "excluded", faults: "fault" }),
    asset.streams.map((s) => lane(streamName(s.model, s.class), s, { covered: "covered", alarms: "alarm" })),
    asset.streams_left_out > 0 && quiet(`and ${plural(asset.streams_left_out, "more stream")}`)));
  return assets.length ? [assets, found > assets.length && quiet(`${plural(found - assets.length, "more asset")}; find them by name.`)] : empty("Nothing to draw.");
}

function warnings(texts) {
  return texts.length > 0 && h("details.notice", { open: texts.length <= 2 },
    h("summary", null, `${plural(texts.length, "warning")}: the figures may mislead`), h("ul", null, texts.map((text) => h("li", null, text))));
}

export function overview(root) {
  const parts = Object.fromEntries(["states", "warnings", "windows", "models", "streams", "timeline", "verdicts", "more"].map((id) => [id, h("div", { id })]));
  const search = whenTyped(h("input", { type: "search", placeholder: "Find an asset", "aria-label": "Find an asset" }), (text) => change({ search: text }, "search"));
  const verdict = h("select", { "aria-label": "Kind of verdict", onchange: () => change({ verdict: verdict.value }) });
  search.onkeydown = async ({ key }) => {
    const found = key === "Enter" && (await get("status", { search: search.value.trim(), window: current().window })).asset;
    if (found) go(query(assetAddress(found)));
  };
  parts.streams.className = "panel rows scroll";
  parts.streams.tabIndex = 0;
  parts.verdicts.className = "panel rows";
  parts.timeline.className = "panel";
  root.append(h("div.heading", null, h("h1", null, "Overview"), parts.states), parts.warnings,
    section("Figures", parts.windows, parts.models),
    section("Assets", search, parts.streams),
    section("At a glance", legend(["fault", "alarm", "covered", "excluded"]), parts.timeline),
    section("Latest verdicts", verdict, parts.verdicts, parts.more));

  return async (parameters, about) => {
    show(search, parameters.search);
    setOptions(verdict, VERDICTS, parameters.verdict);
    const status = await get("status", { window: parameters.window, search: parameters.search });
    const filter = { asset: status.asset, search: status.asset ? null : parameters.search, verdict: parameters.verdict };
    const { verdicts, next } = await get("verdicts", { ...filter, limit: LATEST });
    return () => {
      const { input } = status;
      const rejected = Object.values(input.rejected).reduce((sum, n) => sum + n, 0);
      patch(parts.states, about.live && Object.entries(status.states).map(([state, n]) => n > 0 && badge(state, `${count(n)} ${state === "alarm" ? "in alarm" : state}`)),
        h("span.quiet", null, `${plural(status.assets, "asset")}, ${plural(input.frames, "frame")}, ${count(input.late)} late, ${count(rejected)} rejected`));
      patch(parts.warnings, warnings(status.warnings));
      patch(parts.windows, status.range ? quiet(status.range) : choice("Rolling window",
        named([...status.windows, status.window]), status.window, (window) => change({ window })));
      patch(parts.models, modelCards(status));
      patch(parts.streams, streamTable(status, parameters.search));
      patch(parts.timeline, timelines(status));
      patch(parts.verdicts, verdicts.length ? verdictTable(verdicts) : empty("No verdicts."));
      patch(parts.more, next && h("p.pager", null, link({ view: "verdicts", ...filter }, null, "Older verdicts")));
    };
  };
}
