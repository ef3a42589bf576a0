// Verdicts as rows, each with a link to its close-up.

import { assetAddress, closeUpOf, link } from "./address.js";
import { h } from "./dom.js";
import { capital, streamName, words } from "./format.js";
import { badge, reviewBadge, table, time } from "./widgets.js";

export const VERDICTS = [["", "All verdicts"], ...["missed", "detected", "false_alarm", "true_alarm", "pending", "excused", "excluded", "unwatched"]
  .map((verdict) => [verdict, capital(words(verdict))])];

export function verdictTable(rows, { withAsset = true } = {}) {
  const headings = ["Verdict", "Time", ...(withAsset ? ["Asset"] : []), "Model", "Why", "Label"];
  return table(headings, rows.map((row) => [
    JSON.stringify(closeUpOf(row)),
    [badge(row.verdict), " ", reviewBadge(row)],
    link({ view: "asset", ...closeUpOf(row) }, { title: "Close-up" }, time(row.t)),
    ...(withAsset ? [link(assetAddress(row.asset), { class: "name" }, row.asset)] : []),
    h("span.name", null, streamName(row.model, row.stream_class)),
    row.why,
    [row.id && h("span.name", null, row.id), row.kind === "fault" && row.class !== "any" && h("span.quiet", null, ` ${row.class}`)],
  ]), headings.length - 1);
}
