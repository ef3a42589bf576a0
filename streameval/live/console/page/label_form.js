// Adds, amends or retracts a label, in a dialog.

import { get, newId, post } from "./api.js";
import { h } from "./dom.js";
import { capital } from "./format.js";
import { editable, seconds, typed, zone } from "./time.js";
import { REVIEWS, field, modal, quiet } from "./widgets.js";

export const NAMES = { fault: "fault", exclude: "exclusion", review: "review" };

/** A field that gives back the label's own time, to the nanosecond, unless it is changed. */
function timeField(name, stored, dragged) {
  const given = dragged ?? stored;
  const input = h("input", { value: given === undefined ? "" : editable(given), placeholder: "YYYY-MM-DD hh:mm:ss", required: name === "Start" });
  const read = () => {
    if (stored !== undefined && input.value === editable(stored)) return stored;
    return input.value.trim() ? typed(input.value, name) : undefined;
  };
  return { input, read };
}

const asStored = ({ key, span, rev, ...record }) => ({ ...record, rev: BigInt(rev) });
const next = (label, changes) => ({ ...asStored(label), ...changes, rev: BigInt(label.rev) + 1n });
const without = (record) => Object.fromEntries(Object.entries(record).filter(([, value]) => value !== undefined && value !== ""));

/**
 * Stores a record on top of whatever has its identity. `seen` is the label as the form showed it,
 * and null for a new one. Resolves to a sentence that says what became of it.
 */
async function store(record, seen) {
  const identity = { asset: record.asset, type: record.type, id: record.id, class: record.class, t: record.t };
  const { label, revisable_from: limit } = await get("label", identity);
  if (seen && label && label.rev !== seen.rev) throw new Error("Somebody has changed this label meanwhile. Close this form and open it again.");
  if (!seen && label && !label.retracted) throw new Error(`This asset has such a ${NAMES[record.type]} already. Give another id, or amend that one.`);
  await post(label ? { ...record, rev: BigInt(label.rev) + 1n } : record);
  const after = (await get("label", identity)).label;
  const isLive = record.retracted ? !after || after.retracted : after && after.rev !== label?.rev;
  const isOld = limit !== null && seconds(record.t) < limit;
  return isLive && !isOld ? "" : " It lies past the sidecar's horizon, so the live figures may not follow it; a replay will.";
}

/** `draft` has a `label` to amend or the `type` of a new one, and may have a dragged `span`. Resolves to what was done, or null. */
export async function editLabel(asset, classes, { label, type = label.type, span, isMoved }) {
  const moved = (index) => (span && (!label || span[index] !== label.span[index]) ? span[index] : undefined);
  const start = timeField("Start", label?.t, moved(0));
  const end = timeField("End", label?.end, isMoved && !label.end ? undefined : moved(1));
  const isOpen = h("input", { type: "checkbox", checked: Boolean(label?.open) && !end.input.value });
  const id = h("input", { value: label?.id ?? "", maxlength: 256, readonly: Boolean(label), placeholder: label ? "none" : "made up if empty" });
  const detailKey = { fault: "class", exclude: "reason", review: "note" }[type];
  const detail = h("input", { value: label?.[detailKey] === "any" ? "" : label?.[detailKey] ?? "", list: type === "fault" && "classes", placeholder: type === "fault" && "any" });
  const verdict = h("select", null, REVIEWS.map((name) => h("option", { selected: name === label?.verdict }, name)));
  (isOpen.onchange = () => { end.input.disabled = isOpen.checked; })();
  let outcome = null;

  async function save() {
    const keys = { t: start.read(), end: isOpen.checked ? undefined : end.read(), open: isOpen.checked || undefined, [detailKey]: detail.value.trim() };
    if (keys.end && seconds(keys.end) < seconds(keys.t)) throw new Error("The end is before the start.");
    if (type === "exclude" && !keys.end && !keys.open) throw new Error("Give the exclusion an end, or mark it as still going on.");
    if (type === "review") keys.verdict = verdict.value;
    if (!label) {
      id.value ||= newId("console"); // it stays in the form, so that saving twice cannot make two
      outcome = `Added the ${NAMES[type]}.${await store(without({ type, asset, id: id.value.trim(), rev: 0n, ...keys }), null)}`;
      return;
    }
    const record = without(next(label, keys));
    // Without an id, a label is known by its start and class, so changing those makes another label.
    const isAnother = !label.id && (record.t !== label.t || (type === "fault" && (record.class ?? "any") !== (label.class ?? "any")));
    const remark = await store(record, isAnother ? null : label);
    if (isAnother) await store(next(label, { retracted: true }), label);
    outcome = `Amended the ${NAMES[type]}.${remark}`;
  }

  async function retract() {
    outcome = `Retracted the ${NAMES[type]}.${await store(next(label, { retracted: true }), label)}`;
  }

  await modal(`${label ? "Amend" : "Add"} ${type === "exclude" ? "an" : "a"} ${NAMES[type]}`, [
    quiet(label?.asset === "*" ? "This label holds for every asset" : `On ${asset}`, `. Times are in ${zone()}.`),
    field("Start", start.input), field("End", end.input, type === "fault" && "Leave it empty if only the onset is known."),
    type === "review" ? field("Verdict", verdict) : h("label.check", null, isOpen, "Still going on"),
    field(capital(detailKey), detail), field("Id", id),
    h("datalist", { id: "classes" }, classes.map((value) => h("option", { value }))),
  ], label ? { Save: save, Retract: retract } : { Save: save });
  return outcome;
}
