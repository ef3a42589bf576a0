// The ledger, with filters, pages and a download.

import { change, current, link, query } from "./address.js";
import { get, read } from "./api.js";
import { h, patch } from "./dom.js";
import { editable, seconds, typed, zone } from "./time.js";
import { VERDICTS, verdictTable } from "./verdict_table.js";
import { empty, field, modelOptions, setOptions, show, whenTyped } from "./widgets.js";

const PAGE = 50;
const FIRST_PAGE = { before: null, skip: null };

const filterOf = ({ asset, search, model, verdict, from, until }) => ({ asset, search, model, verdict, from, until });

/** Follows the pages, so that no single request is long. */
async function download(filter) {
  const pages = ["\ufeff"]; // without this mark, Excel does not read UTF-8
  for (let address = `verdicts${query({ ...filter, format: "csv" })}`; address;) {
    const response = await read(address);
    const text = await response.text();
    pages.push(pages.length > 1 ? text.slice(text.indexOf("\n") + 1) : text);
    address = /<(.*)>/.exec(response.headers.get("Link") ?? "")?.[1];
  }
  const href = URL.createObjectURL(new Blob(pages, { type: "text/csv" }));
  h("a", { href, download: "verdicts.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function verdictList(root) {
  const problem = h("p.notice.bad", { role: "alert", hidden: true });
  const attempt = (work) => async () => {
    try {
      problem.hidden = true;
      await work();
    } catch (error) {
      Object.assign(problem, { textContent: error.message, hidden: false });
    }
  };
  const filter = (changes, gesture) => change({ ...changes, ...FIRST_PAGE }, gesture);
  const asset = whenTyped(h("input", { type: "search", placeholder: "All assets" }), (search) => filter({ search, asset: null }, "search"));
  const model = h("select", { onchange: () => filter({ model: model.value }) });
  const verdict = h("select", { onchange: () => filter({ verdict: verdict.value }) });
  const [from, until] = ["from", "until"].map((key) => {
    const input = h("input", { placeholder: "YYYY-MM-DD hh:mm", oninput: () => { input.dataset.typing = "yes"; } });
    input.onchange = attempt(() => {
      filter({ [key]: input.value.trim() && typed(input.value, key) });
      delete input.dataset.typing;
    });
    return input;
  });
  const [rows, pager, zoneName] = [h("div.panel.rows", { id: "verdicts" }), h("p.pager"), h("span")];
  root.append(
    h("div.heading", null, h("h1", null, "Verdicts"), h("button", { onclick: attempt(() => download(filterOf(current()))) }, "Download CSV")),
    h("div.filters", null, field("Asset", asset), field("Model", model), field("Verdict", verdict), field(["From", zoneName], from), field("Until", until)),
    problem, rows, pager);

  return async (parameters, about) => {
    const chosen = filterOf(parameters);
    show(asset, chosen.asset ?? chosen.search);
    setOptions(model, modelOptions(about.models), chosen.model);
    setOptions(verdict, VERDICTS, chosen.verdict);
    for (const [input, text] of [[from, chosen.from], [until, chosen.until]]) {
      const t = seconds(Number.isNaN(+text) ? text : +text);
      show(input, Number.isNaN(t) ? text : editable(t));
    }
    patch(zoneName, ` (${zone()})`);
    const { verdicts, next } = await get("verdicts", { ...chosen, until: parameters.before ?? chosen.until, skip: parameters.skip, limit: PAGE });
    return () => {
      const following = new URLSearchParams(next?.split("?")[1]);
      const isFiltered = Object.values(chosen).some(Boolean);
      patch(rows, verdicts.length ? verdictTable(verdicts) : empty(isFiltered ? "No verdict fits these filters." : "No verdicts yet. Each fault and each alarm gets one."));
      patch(pager,
        parameters.before && link({ view: "verdicts", ...chosen }, { key: "newest" }, "Newest verdicts"),
        next && link({ view: "verdicts", ...chosen, before: following.get("until"), skip: following.get("skip") }, { key: "older" }, "Older verdicts"));
    };
  };
}
