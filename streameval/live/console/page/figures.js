// A card of figures for each model.

import { link } from "./address.js";
import { h } from "./dom.js";
import { count, digits, duration, percent, plural, ratio, words } from "./format.js";
import { badge, empty, quiet, table } from "./widgets.js";

function figure(name, value, ...notes) {
  return h("div", null, h("dt", null, name), h("dd.figure", null, value), notes.map((note) => note && h("dd.quiet", null, note)));
}

function interval(bounds, format) {
  const isKnown = bounds && bounds.estimate !== null && bounds.low !== null && bounds.high !== null;
  return isKnown && `95%: ${format(bounds.low)} to ${format(bounds.high)}`;
}

function worthRaising({ worth_raising: { low, high }, sample }) {
  const estimate = sample.estimate !== null && `; the sample of ${count(sample.reviewed)} gives ${percent(sample.estimate)} (${interval(sample, percent)})`;
  return low !== null && ["Worth raising: ", low === high ? percent(low) : `${percent(low)} to ${percent(high)}`, estimate, "."];
}

function card(name, model, follows, sample, gates) {
  const { events, missed, delay, cost, plain_intervals: intervals, alarms } = model;
  const list = (verdict, text) => link({ view: "verdicts", model: name, verdict }, null, text);
  const classes = Object.entries(model.classes).map(([cls, c]) =>
    [cls, cls, `${count(c.events.tp)} of ${count(c.events.tp + c.events.fn)}`, count(c.events.fp), duration(c.delay.p95)]);
  return h("article.panel", { key: name },
    h("h3", null, name, follows && h("span.quiet", null, ` shadow of ${follows}`)),
    h("dl", null,
      figure("Recall", percent(events.recall), `${count(events.tp)} of ${plural(events.tp + events.fn, "fault")}`, interval(intervals.recall, percent)),
      figure("False alarms an hour", digits(model.false_alarms_per_hour), `per stream; ${count(events.fp)} in all`,
        interval(intervals.false_alarms_per_hour, digits)),
      figure("Median delay", duration(delay.median), `P95 ${duration(delay.p95)}`),
      figure("Precision", percent(events.precision), `F1 ${ratio(events.f1)}`),
      figure("False positive rate", percent(events.fpr), `of ${duration(sample)} samples`),
      figure("Cost score", ratio(cost.score), `never alarming: ${ratio(cost.score_never)}`)),
    gates.length > 0 && h("div.row", null, gates.map((gate) => badge(gate.state, `${gate.name}: ${words(gate.state)}`))),
    quiet(list("missed", "Missed"), `: ${missed.silent} with no alarm, ${missed.late} late, ${missed.no_data} with no data`,
      missed.already_on ? `, ${missed.already_on} with the alarm already on. ` : ". ",
      `Not judged: ${events.pending} pending, ${events.unwatched} unwatched, ${events.excluded} excluded. Coverage: ${percent(model.coverage)}.`),
    alarms.raised > 0 && quiet(`${plural(alarms.raised, "alarm")}: ${count(alarms.explained)} explained, ${count(alarms.real)} real, `,
      `${count(alarms.nuisance)} nuisance, ${count(alarms.unsure)} unsure, `, link({ view: "review", model: name }, null, `${count(alarms.unreviewed)} unreviewed`), ". ",
      worthRaising(alarms)),
    classes.length > 1 && table(["Class", "Detected", "FP", "P95 delay"], classes));
}

export function modelCards({ models, shadows, sample, gates }) {
  const follows = new Map(Object.entries(shadows));
  const cards = Object.entries(models).map(([name, model]) =>
    card(name, model, follows.get(name), sample, gates.filter((gate) => gate.model === name)));
  return cards.length ? cards : h("div.panel", null, empty("No model has sent anything yet. Figures appear with the first frame, heartbeat or alarm."));
}
