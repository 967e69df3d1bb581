/* everyrun site: keys, folds and the picker of runs. It reads text, and never writes markup. */
"use strict";

/* A strip of cells is one stop for Tab, and the arrow keys move within and between strips. */
function moveAmongCells(event) {
  const cell = event.target.closest(".cells a");
  if (!cell || event.altKey || event.ctrlKey || event.metaKey) return;
  const links = (strip) => [...(strip?.querySelectorAll("a") ?? [])];
  const own = links(cell.parentElement);
  const at = own.indexOf(cell);
  const inStrip = (step) => {
    const strips = [...document.querySelectorAll(".cells:has(a)")].filter(
      (strip) => strip.checkVisibility(),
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
  for (const control of document.querySelectorAll(".controls[hidden]:not([role=search]), .switch[hidden]")) {
    control.hidden = false;
  }
  for (const cell of document.querySelectorAll(".cells a ~ a")) cell.tabIndex = -1;
}

/* A server compares any two runs. A written site has a pair in one order, if it has it. */
function openComparison() {
  const picker = document.getElementById("picker");
  const menus = [...picker.querySelectorAll("select")];
  const isServed = "stamp" in document.body.dataset;
  if (!isServed) menus.sort((one, other) => one.selectedIndex - other.selectedIndex);
  const [a, b] = menus.map((menu) => menu.value);
  const note = picker.querySelector("[role=status]");
  if (a === b) note.textContent = "Pick two different runs.";
  else if (isServed || (picker.dataset.pairs?.includes(`${a}-${b}`) ?? true)) {
    location.assign(`${picker.dataset.root}compare/${a}-${b}.html`);
  } else note.textContent = `This site does not hold that pair. Run: everyrun compare ${a} ${b}`;
}

/* Back and a reload find the same folds open, of those that have an id. */
function rememberFolds({ target }) {
  if (!target.id) return;
  clearTimeout(rememberFolds.timer);
  rememberFolds.timer = setTimeout(() => {
    const open = [...document.querySelectorAll("details[id][open]")].map((fold) => fold.id);
    history.replaceState({ open }, "");
  });
}

document.addEventListener("keydown", moveAmongCells);
document.addEventListener("toggle", rememberFolds, true);
document.addEventListener("updated", enhance);
document.addEventListener("click", ({ target }) => target.id === "compare" && openComparison());
document.addEventListener("input", ({ target }) => {
  if (target.id !== "unfold") return;
  for (const fold of document.querySelectorAll(".steps details:not(.sent)")) fold.open = target.checked;
});
for (const id of history.state?.open ?? []) document.getElementById(id)?.setAttribute("open", "");
enhance();
