// Numbers, labels and times as people read them.

const LONGEST_LABEL = 90;

export const count = (n) => n.toLocaleString("en");
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const figure = (n) => (n === null ? "–" : String(Number(n.toPrecision(4))));
export const share = (n) => (n === null ? "–" : `${Math.round(100 * n)}%`);
export const clock = (time) => new Date(time).toLocaleString();

export function label(value) {
  if (value === null) return "–";
  if (!Array.isArray(value)) return String(value);
  return `[${value.map((item) => (typeof item === "string" ? JSON.stringify(item) : item)).join(", ")}]`;
}

// Long labels often differ only at their end.
export function shortened(text) {
  const signs = [...text], half = LONGEST_LABEL / 2;
  return signs.length > LONGEST_LABEL ? `${signs.slice(0, half).join("")}…${signs.slice(-half).join("")}` : text;
}

export function duration(seconds) {
  const [unit, size] = [["d", 86400, 2], ["h", 3600, 2], ["min", 60, 1]].find(([, s, least]) => seconds >= least * s) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const age = (seconds) => (seconds === null ? "never" : `${duration(Math.max(seconds, 0))} ago`);

// Each with its 90% interval. There is no percentage of a baseline that earned nothing.
export function savings({ amount, low, high, baseline }) {
  const ranged = (form) => `${form(amount)} (${form(low)} to ${form(high)})`;
  return {
    units: ranged((n) => String(Number(n.toPrecision(3)))),
    percent: baseline ? ranged((n) => `${(100 * n / Math.abs(baseline)).toFixed(1)}%`) : null,
  };
}
