// Numbers and the rules' terms, as people read them.

const orNoData = (format) => (x) => (x === null || x === undefined ? "no data" : format(x));

export const count = (n) => n.toLocaleString("en-US");
export const plural = (n, word) => `${count(n)} ${word}${n === 1 ? "" : "s"}`;
export const digits = orNoData((x) => (Math.abs(x) >= 1000 ? count(Math.round(x)) : String(+x.toPrecision(3))));
// Rounding must not turn a model that has missed a fault into a perfect one.
export const percent = orNoData((x) => (x < 1 && x > 0.999 ? ">99.9%" : `${digits(100 * x)}%`));
// Where faults are rare, a cost score and that of never alarming differ only in the later digits.
export const ratio = orNoData((x) => (x < 1 && x > 0.99999 ? ">0.99999" : x.toFixed(x < 1 && x > 0.99 ? 5 : 3)));

export const duration = orNoData((seconds) => {
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${digits(seconds / size)} ${unit}`;
  }
  return seconds > 0 && seconds < 1 ? `${digits(seconds * 1000)} ms` : `${digits(seconds)} s`;
});

/** An infinite score comes as the largest number, which JSON can hold. */
export const isFiniteScore = (x) => typeof x === "number" && Math.abs(x) <= 1e300;

/** A score, with enough digits that it never reads as the threshold unless it is. */
export function score(x, threshold) {
  if (!isFiniteScore(x)) return x > 0 ? "∞" : "−∞";
  const short = +x.toPrecision(4);
  return String(Math.sign(short - threshold) === Math.sign(x - threshold) || threshold === undefined ? short : x);
}

export const streamName = (model, cls) => (cls === "any" || !cls ? model : `${model} / ${cls}`);
export const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());
export const words = (term) => term.replaceAll("_", " ");
