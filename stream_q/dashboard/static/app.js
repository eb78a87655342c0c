// What the user has chosen, and keeping the page in step with the store.

import * as draw from "./views.js";

const { $, element, count } = draw;
const chosen = { table: null, at: null, state: null, page: 1 };
let drawn = null; // what the page shows now, so that an idle table costs one request
let busy = false, again = false, timer;

async function get(route, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null);
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${route}?${new URLSearchParams(given)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  }).catch(() => {
    throw new Error("The dashboard does not answer. Trying again.");
  });
  $("login").hidden = response.status !== 401;
  if (response.status === 401) throw new Error("This dashboard needs its token.");
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function notice(text) {
  Object.assign($("notice"), { textContent: text ?? "", hidden: !text });
}

async function pickTable() {
  const names = await get("tables");
  if (!names.length) throw new Error("There are no tables yet.");
  if (!names.includes(chosen.table)) chosen.table = names.includes("default") ? "default" : names[0];
  if (names.length !== $("table").length) {
    $("table").replaceChildren(...names.map((name) => element("option", name, { value: name })));
    $("table").value = chosen.table;
  }
}

async function update() {
  await pickTable();
  const where = { table: chosen.table, at: chosen.at };
  const { state, page } = chosen, search = $("search").value, sort = $("sort").value;
  const status = await get("status", where);
  document.querySelector("main").hidden = false;
  notice(status.latest ? status.hint : "No transitions yet. Publish some, or run: stream-q simulate");
  draw.health(status);
  Object.assign($("slider"), { min: status.first_kept, max: status.latest });
  if (chosen.at === null) $("slider").value = status.latest;
  $("moment").textContent = `${count(status.applied)} of ${count(status.latest)}`;
  $("live").setAttribute("aria-pressed", chosen.at === null);

  const version = [where.at ?? status.revision, status.rejected, status.unrouted];
  const wanted = JSON.stringify([where, state, page, search, sort, version]);
  if (wanted === drawn) return;
  const grid = await get("grid", where);
  draw.grid(grid);
  if (!grid) draw.states(await get("states", { ...where, search, sort, page, limit: 12 }));
  draw.curves(await get("curves", where));
  draw.rejects(await get("rejects", where));
  const ask = (route) => (state === null ? null : get(route, { ...where, state }));
  draw.evidence(state, await ask("best"), await ask("history"));
  drawn = wanted;
}

async function refresh() {
  if (busy) return void (again = true);
  busy = true;
  clearTimeout(timer);
  const started = performance.now();
  if (!document.hidden || drawn === null) await update().catch((error) => notice(error.message));
  // A large table is asked less often, so that watching it stays cheap.
  timer = setTimeout(refresh, again ? 0 : Math.max(1000, 3 * (performance.now() - started)));
  busy = again = false;
}

function on(id, event, change) {
  $(id).addEventListener(event, (happened) => {
    Object.assign(chosen, change(happened));
    refresh();
  });
}

on("table", "change", () => ({ table: $("table").value, at: null, state: null, page: 1 }));
on("slider", "input", () => ({ at: $("slider").value }));
on("live", "click", () => ({ at: null }));
on("search", "input", () => ({ page: 1 }));
on("sort", "change", () => ({ page: 1 }));
on("previous", "click", () => ({ page: Math.max(chosen.page - 1, 1) }));
on("next", "click", () => ({ page: chosen.page + 1 }));
for (const id of ["grid", "states"]) {
  // A refresh may replace the button between press and release, which would swallow a click.
  for (const event of ["pointerdown", "click"]) {
    on(id, event, ({ target }) => ({ state: target.dataset.state ?? chosen.state }));
  }
}
on("login", "submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
});
refresh();
