/* everyrun site: search, sorting, keys and live updates. It reads text, and never writes markup. */
"use strict";

const FIRST_ROWS = 60;
const POLL_MS = 2000;
const byId = (id) => document.getElementById(id);
let showAll = false;

function arrangeGrid() {
  const grid = document.querySelector(".grid");
  if (!grid) return;
  const terms = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const tag = byId("filter").value;
  const order = byId("sort").value;
  const rows = [...grid.children];
  if (order !== (grid.dataset.order || "rank")) {
    const names = new Intl.Collator(undefined, { numeric: true });
    const key = (row) => (order === "name" ? row.firstChild.textContent : row.dataset[order]);
    grid.append(...rows.sort((a, b) => names.compare(key(a), key(b))));
    grid.dataset.order = order;
  }
  let found = 0;
  for (const row of rows) {
    const parts = [...row.querySelectorAll(".name, .why")];
    const text = parts.map((part) => part.textContent).join(" ").toLowerCase();
    const fits =
      (!tag || row.dataset.tags.split(" ").includes(tag)) &&
      terms.every((term) => text.includes(term));
    found += fits;
    row.hidden = !fits || (!showAll && found > FIRST_ROWS);
  }
  const shown = showAll ? found : Math.min(found, FIRST_ROWS);
  const counted = shown < rows.length ? `Showing ${shown} of ${rows.length} tasks.` : "";
  byId("shown").textContent = found ? counted : "No task matches.";
  byId("all").hidden = shown === found;
}

/* A strip of cells is one stop for Tab, and the arrow keys move within and between strips. */
function moveAmongCells(event) {
  const cell = event.target.closest(".cells a");
  if (!cell || event.altKey || event.ctrlKey || event.metaKey) return;
  const links = (strip) => [...(strip?.querySelectorAll("a") ?? [])];
  const own = links(cell.parentElement);
  const at = own.indexOf(cell);
  const inStrip = (step) => {
    const strips = [...document.querySelectorAll(".cells:has(a)")].filter(
      (strip) => !strip.closest("[hidden]"),
    );
    const other = links(strips[strips.indexOf(cell.parentElement) + step]);
    return other[at] ?? other.at(-1);
  };
  const target = {
    ArrowLeft: () => own[at - 1],
    ArrowRight: () => own[at + 1],
    ArrowUp: () => inStrip(-1),
    ArrowDown: () => inStrip(1),
    Home: () => own[0],
    End: () => own.at(-1),
  }[event.key]?.();
  if (!target) return;
  event.preventDefault();
  target.focus();
}

function enhance() {
  for (const control of document.querySelectorAll(".controls[hidden], .switch[hidden]")) {
    control.hidden = false;
  }
  for (const cell of document.querySelectorAll(".cells a ~ a")) cell.tabIndex = -1;
  arrangeGrid();
}

/* Swaps in the server's newer page, and keeps what the reader had typed, opened and focused. */
function replaceMain(fresh) {
  const old = byId("main");
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const folds = old.querySelectorAll("details");
  fresh.querySelectorAll("details").forEach((fold, index) => {
    fold.open = folds[index]?.open ?? fold.open;
  });
  for (const control of old.querySelectorAll("input[id], select[id]")) {
    const twin = fresh.querySelector(`#${control.id}`);
    if (twin) Object.assign(twin, { value: control.value, checked: control.checked });
  }
  old.replaceWith(fresh);
  enhance();
  const href = focused?.getAttribute("href");
  const twin = href ? fresh.querySelector(`a[href="${CSS.escape(href)}"]`) : byId(focused?.id);
  twin?.focus({ preventScroll: true });
}

async function catchUp() {
  const { root, stamp } = document.body.dataset;
  if ((await (await fetch(`${root}stamp`)).text()) === stamp) return;
  const response = await fetch(location.pathname);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  replaceMain(page.getElementById("main"));
  document.querySelector(".badge")?.remove();
  document.querySelector(".bar").append(...page.querySelectorAll(".badge"));
  const [nav, newer] = [document, page].map((each) => each.querySelector(".bar nav"));
  if (!nav.isEqualNode(newer)) nav.replaceWith(newer);
  document.title = page.title;
  document.body.dataset.stamp = page.body.dataset.stamp;
}

async function follow() {
  const busy = !getSelection().isCollapsed;
  if (!document.hidden && !busy) {
    const lost = await catchUp().then(() => false, () => true);
    const light = document.querySelector(".live");
    if (light.classList.contains("lost") !== lost) light.textContent = lost ? "Offline" : "Live";
    light.classList.toggle("lost", lost);
  }
  setTimeout(follow, POLL_MS);
}

document.addEventListener("keydown", moveAmongCells);
document.addEventListener("input", ({ target }) => {
  if (target.id === "unfold") {
    for (const fold of document.querySelectorAll(".steps details")) fold.open = target.checked;
  }
  arrangeGrid();
});
document.addEventListener("click", ({ target }) => {
  if (target.dataset.filter) byId("filter").value = target.dataset.filter;
  else if (target.id === "all") showAll = true;
  else return;
  arrangeGrid();
});
window.addEventListener("pageshow", arrangeGrid); // Going back refills the controls.
enhance();
if (document.body.dataset.stamp) setTimeout(follow, POLL_MS);
