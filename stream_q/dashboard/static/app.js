// Keeping the page in step with the store, and saying so when it is not.

import { choose, chosen } from "./address.js";
import { $, paragraphs } from "./dom.js";
import { badge, folder } from "./health.js";
import { overview } from "./overview.js";
import { NeedsToken, answeredAt, get, useToken } from "./server.js";
import * as table from "./table.js";

const SHORTEST_REST = 1000, LONGEST_REST = 4000, STALLED = 4000;
let busySince = null, again = false, timer, shown = null;

// `view` is "overview", "detail", or null for no figures at all.
function show(view, name = null) {
  for (const id of ["overview", "detail"]) $(id).hidden = id !== view;
  $("time").hidden = chosen().table === null;
  $("name").textContent = chosen().table ?? "";
  document.title = [chosen().table, "stream_q"].filter(Boolean).join(" · ");
  document.body.classList.remove("stalled");
  if (view === null) {
    $("losses").hidden = true;
    $("moment").textContent = "";
    $("live").setAttribute("aria-pressed", false);
    badge("");
    table.forget();
  }
  shown = name;
}

async function update() {
  const wanted = chosen(), isOutdated = () => chosen().table !== wanted.table || chosen().at !== wanted.at;
  if (wanted.table !== null) {
    const draw = await table.load(wanted);
    if (isOutdated()) return;
    show("detail", wanted.table);
    return draw();
  }
  const found = await get("overview", { search: wanted.search, page: wanted.page });
  if (isOutdated()) return;
  if (found.tables === 1 && found.rows.length && wanted.all === null) return change({ table: found.rows[0].table });
  show("overview");
  folder(found);
  overview(found);
}

async function refresh() {
  if (busySince !== null) return void (again = true);
  busySince = performance.now();
  clearTimeout(timer);
  try {
    await update();
    paragraphs("notice", []);
    $("login").hidden = true;
  } catch (error) {
    show(null);
    paragraphs("notice", [error.message]);
    $("login").hidden = !(error instanceof NeedsToken);
  }
  // A large table is asked less often, so that watching it stays cheap.
  const rest = Math.min(Math.max(3 * (performance.now() - busySince), SHORTEST_REST), LONGEST_REST);
  if (again || !document.hidden) timer = setTimeout(refresh, again ? 0 : rest);
  [busySince, again] = [null, false];
}

function watchForStall() {
  const waited = busySince === null ? 0 : performance.now() - Math.max(answeredAt, busySince);
  if (waited < STALLED) return;
  document.body.classList.add("stalled");
  $("live").setAttribute("aria-pressed", false);
  badge("");
  paragraphs("notice", [`The server has not answered for ${Math.floor(waited / 1000)} s, so these figures are old.`]);
}

function change(changes) {
  choose(changes);
  refresh();
}

function followAddress() {
  const { table: name, at, search, sort, hours } = chosen();
  if (name !== shown) show(null);
  $("tables-search").value = $("states-search").value = search ?? "";
  [$("at").value, $("sort").value, $("hours").value] = [at ?? "", sort ?? "visits", hours ?? "24"];
  refresh();
}

function redraw() {
  table.forget();
  refresh();
}

const on = (id, event, handle) => $(id).addEventListener(event, handle);

function goTo(at) {
  $("at").value = at ?? "";
  change({ at });
}

// Its end is the present, which may differ from the last count by a rollback.
on("slider", "input", ({ target }) => goTo(target.value === target.max ? null : target.value));
on("live", "click", () => goTo(null));
on("time", "submit", (event) => {
  event.preventDefault();
  goTo($("at").value.trim() || null);
});
on("login", "submit", (event) => {
  event.preventDefault();
  useToken($("token").value.trim());
  refresh();
});
for (const list of ["tables", "states"]) {
  const turn = (step) => () => {
    const page = Math.min(Math.max(Number(chosen().page ?? 1) + step, 1), Number($(`${list}-next`).dataset.pages));
    change({ page: page > 1 ? page : null });
  };
  on(`${list}-search`, "input", ({ target }) => change({ search: target.value, page: null }));
  on(`${list}-previous`, "click", turn(-1));
  on(`${list}-next`, "click", turn(1));
}
on("sort", "change", () => change({ sort: $("sort").value, page: null }));
on("hours", "change", () => change({ hours: $("hours").value }));
on("bins-choices", "change", ({ target }) => change({ [target.name]: target.value }));
on("detail", "click", ({ target }) => {
  if (!target.dataset.state) return;
  if (matchMedia("(max-width: 760px)").matches) table.seekEvidence(target.dataset.state);
  change({ state: target.dataset.state, near: null });
});
on("evaluate", "click", () => table.evaluate(chosen()));
on("more-changes", "click", () => {
  table.showMoreChanges(chosen().state);
  refresh();
});
addEventListener("hashchange", followAddress);
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(watchForStall, 1000);
followAddress();
