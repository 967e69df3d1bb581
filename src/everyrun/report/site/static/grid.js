/* everyrun site: searches, filters and sorts a run's grid. It reads text, and never writes markup. */
"use strict";
(() => {
  if (document.body.dataset.moved) return;
  const FIRST_ROWS = 60;
  const LOADING_AT_ONCE = 6;
  const CONTROLS = { task: "search", text: "text", show: "filter", sort: "sort" };
  const byId = (id) => document.getElementById(id);
  const valueOf = (id) => byId(id)?.value.trim() ?? "";
  const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
  const taskRows = () => all(".grid > li:not(.family)");
  const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
  const names = new Intl.Collator(undefined, { numeric: true });
  const transcripts = new Map(); // By row: the cells that it had, and its texts or null.
  const foundIn = new WeakMap(); // By a row's texts: the last phrase, and its hits.
  let showAll = false;
  let loading = false;

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  /* Transcripts */

  const stateOf = (row) => `${row.querySelector(".cells").childElementCount} ${row.dataset.played}`;
  const isLoaded = (row) => transcripts.get(row)?.state === stateOf(row);

  async function load(row) {
    const state = stateOf(row);
    const script = element("script", { src: new URL("search.js", row.querySelector(".name").href) });
    const texts = await new Promise((resolve) => {
      script.addEventListener("data", (event) => resolve(event.detail));
      script.onload = script.onerror = () => resolve(null);
      document.head.append(script);
    });
    script.remove();
    transcripts.set(row, { state, texts });
  }

  async function loadTranscripts(gently) {
    const rows = loading || !valueOf("text") ? [] : taskRows().filter((row) => !isLoaded(row));
    if (!rows.length) return;
    loading = true;
    const progress = setInterval(() => arrange(gently), 500);
    const work = async () => {
      while (rows.length && valueOf("text")) await load(rows.shift());
    };
    await Promise.all(Array.from({ length: LOADING_AT_ONCE }, work));
    clearInterval(progress);
    loading = false;
    arrange(gently);
  }

  /* The first place in each of the row's trials that has the phrase, failed trials first. */
  function hitsOf(row, phrase) {
    const texts = transcripts.get(row)?.texts;
    if (!texts) return [];
    if (foundIn.get(texts)?.phrase.source === phrase.source) return foundIn.get(texts).hits;
    const first = new Map();
    for (const [text, places] of texts.texts) {
      const match = phrase.exec(text);
      for (const [index, place] of match ? places : []) {
        if (!first.has(index) || place < first.get(index).place) {
          first.set(index, { ...texts.trials[index], index, place, match });
        }
      }
    }
    const passed = (hit) => hit.outcome !== "failed";
    const hits = [...first.values()].sort((a, b) => passed(a) - passed(b) || a.index - b.index);
    foundIn.set(texts, { phrase, hits });
    return hits;
  }

  function showHits(row, hits) {
    const old = row.querySelector(".found");
    if (old?.hits === hits) return;
    old?.remove();
    if (!hits.length) return;
    const { name, place, match } = hits[0];
    const isStep = (at) => typeof at === "number";
    const address = (hit) =>
      new URL(`${hit.file}#${isStep(hit.place) ? "step-" : ""}${hit.place}`, row.querySelector(".name").href);
    const [start, end] = [match.index, match.index + match[0].length];
    const before = (start > 40 ? "…" : "") + match.input.slice(Math.max(start - 40, 0), start);
    const after = match.input.slice(end, end + 70) + (match.input.length > end + 70 ? "…" : "");
    const link = element("a", { href: address(hits[0]) }, isStep(place) ? `${name}, step ${place}` : name);
    const others = hits.slice(1, 20).flatMap((hit) => [" ", element("a", { href: address(hit) }, hit.name.slice(6))]);
    const also = others.length ? [element("span", {}, "Also in", ...others, hits.length > 20 ? " …" : "")] : [];
    const quote = element("span", {}, link, ": ", before, element("mark", {}, match[0]), after);
    row.append(element("p", { className: "found", hits }, quote, ...also));
  }

  /* Rows */

  const hasTag = (each, tag) => each.dataset.tags?.split(" ").includes(tag);

  /* Whether a task's row meets the controls. Its trials that do not are faded. */
  function examine(row, { terms, tag, phrase }, hits) {
    const words = all(".name, .about", row).map((part) => part.textContent).join(" ").toLowerCase();
    const cells = [...row.querySelector(".cells").children];
    const tagged = tag ? cells.filter((cell) => hasTag(cell, tag)) : [];
    const fileOf = (cell) => cell.href?.split("/").pop();
    const fits = (!tag || hasTag(row, tag)) && terms.every((term) => words.includes(term));
    let own = phrase && fits ? hitsOf(row, phrase) : [];
    if (tagged.length) own = own.filter((hit) => tagged.some((cell) => fileOf(cell) === hit.file));
    for (const cell of phrase || tagged.length || row.querySelector(".faded") ? cells : []) {
      const picked = phrase ? own.some((hit) => hit.file === fileOf(cell)) : tagged.includes(cell);
      cell.classList.toggle("faded", Boolean(phrase || tagged.length) && !picked);
    }
    showHits(row, own);
    hits.push(...own);
    return fits && (!phrase || own.length > 0);
  }

  /* Arranges a list, and says whether any row of it is shown. With `gently`, no row that is shown
     moves or goes, new ones come after them, and `view.stale` tells if that made a difference. */
  function arrangeList(list, fitting, view) {
    const rows = [...list.children];
    const order = valueOf("sort");
    const key = (row) => (order === "name" ? row.querySelector(".name").textContent : row.dataset[order]);
    const keys = new Map(rows.map((row) => [row, key(row)]));
    const sorted = rows.toSorted((a, b) => names.compare(keys.get(a), keys.get(b)));
    const fits = (row) =>
      row.matches(".family") ? arrangeList(row.querySelector(".grid"), fitting, view) : fitting.has(row);
    const matching = sorted.filter(fits);
    const most = showAll ? Infinity : FIRST_ROWS;
    let wanted = matching.slice(0, most);
    if (view.gently) {
      const kept = rows.filter((row) => !row.hidden);
      const held = [...new Set([...kept, ...wanted])].slice(0, most);
      view.stale ||= held.length !== wanted.length || held.some((row, at) => row !== wanted[at]);
      list.append(...held.slice(kept.length));
      wanted = held;
    } else if (sorted.some((row, at) => row !== rows[at])) list.append(...sorted);
    view.cut ||= matching.length > most;
    const visible = new Set(wanted);
    for (const row of rows) row.hidden = !visible.has(row);
    return wanted.length > 0;
  }

  function describeSearch(rows, hits) {
    const done = rows.filter(isLoaded);
    const unread = done.filter((row) => !transcripts.get(row).texts).length;
    const failed = hits.filter((hit) => hit.outcome === "failed").length;
    return [
      hits.length ? `Found in ${count(hits.length, "trial")}, of which ${failed.toLocaleString("en")} failed.` : "",
      done.length < rows.length ? `Searched ${done.length} of ${count(rows.length, "task")} so far.` : "",
      !hits.length && done.length === rows.length ? "Found in no trial." : "",
      unread ? `The transcripts of ${count(unread, "task")} could not be loaded.` : "",
    ].join(" ");
  }

  function arrange(gently = false) {
    const grid = document.querySelector(".grid");
    if (!grid) return;
    document.querySelector("[role=search]").hidden = false;
    const words = valueOf("text").replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    const wanted = {
      terms: valueOf("search").toLowerCase().split(/\s+/).filter(Boolean),
      tag: valueOf("filter"),
      phrase: words && new RegExp(words, "i"),
    };
    const [rows, hits, view] = [taskRows(), [], { gently }];
    const fitting = new Set(rows.filter((row) => examine(row, wanted, hits)));
    arrangeList(grid, fitting, view);
    const shown = rows.filter((row) => !row.closest("[hidden]")).length;
    const counted = shown < rows.length ? `Showing ${shown} of ${rows.length} tasks.` : "";
    byId("shown").textContent = shown ? counted : "No task matches.";
    byId("hits").textContent = wanted.phrase ? describeSearch(rows, hits) : "";
    byId("all").hidden = !view.cut;
    byId("again").classList.toggle("idle", !view.stale);
    loadTranscripts(gently);
  }

  /* The address holds the controls, so that Back, a reload and a shared link all keep them. */

  const isNarrowed = () => ["search", "text", "filter"].some(valueOf);

  function change() {
    const query = new URLSearchParams();
    for (const [name, id] of Object.entries(CONTROLS)) {
      if (valueOf(id) && !(id === "sort" && valueOf(id) === "rank")) query.set(name, valueOf(id));
    }
    if (showAll) query.set("all", "1");
    history.replaceState(history.state, "", Object.assign(new URL(location), { search: query }));
    arrange();
  }

  function unfoldFamilies() {
    for (const fold of all(".family > details")) fold.open = isNarrowed();
  }

  function restore() {
    const query = new URLSearchParams(location.search);
    for (const [name, id] of Object.entries(CONTROLS)) {
      const control = byId(id);
      if (control) control.value = query.get(name) ?? "";
      if (control?.selectedIndex === -1) control.selectedIndex = 0;
    }
    showAll = query.has("all");
    if (!history.state?.open) unfoldFamilies();
    arrange();
  }

  document.addEventListener("input", ({ target }) => {
    if (!Object.values(CONTROLS).includes(target.id)) return;
    if (target.id !== "sort") unfoldFamilies();
    change();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.dataset.filter) {
      byId("filter").value = target.dataset.filter;
      unfoldFamilies();
    } else if (target.id === "all") showAll = true;
    else if (target.id !== "again") return;
    change();
  });
  document.addEventListener("updated", () => arrange(true));
  window.addEventListener("popstate", restore);
  restore();
})();
