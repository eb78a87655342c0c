// What the user has chosen. It lives in the page's address, so it can be reloaded and sent on.

const NAMES = ["all", "table", "at", "state", "search", "sort", "page", "across", "down", "near", "hours"];

export function chosen() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(NAMES.map((name) => [name, given.get(name) || null]));
}

const AGE = /^\d+(\.\d+)? ?[smhdw]$/, LOCAL_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?$/;

// Such a moment means another one to the next reader, so the address gets its count instead.
export const isDrifting = (at) => AGE.test(at) || LOCAL_TIME.test(at);

// A time with no zone is the browser's, as all times on the page are.
export function instant(at) {
  const [, day, time = "00:00"] = LOCAL_TIME.exec(at) ?? [], found = new Date(`${day}T${time}`);
  return Number.isNaN(found.getTime()) ? at : found.toISOString();
}

export function link(choices) {
  return `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value !== null && value !== ""))}`;
}

export function choose(changes) {
  history.replaceState(null, "", link({ ...chosen(), ...changes }));
}
