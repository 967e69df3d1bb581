/* everyrun site: keeps a served page up to date, without moving what the reader is looking at.

   `served` is the page as the server last sent it. Only where a newer page differs from that is the
   real one changed, so whatever the reader or another script has typed, opened or added stays. */
"use strict";
(() => {
  const POLL_MS = 2000;
  if (!document.body.dataset.stamp) return;
  const served = document.body.cloneNode(true);
  const shown = new WeakMap();
  let newest = served;

  function pair(copy, real) {
    shown.set(copy, real);
    copy.childNodes.forEach((child, index) => pair(child, real.childNodes[index]));
  }

  function keyOf(node) {
    if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
    const name = ["id", "data-key", "href", "value", "label"].find((each) => node.hasAttribute(each));
    return `${node.nodeName} ${name ? node.getAttribute(name) : node.classList[0]}`;
  }

  /* Any move shuts a menu, so updates wait for it. Where none can be seen to be open, the one
     that has the focus is left alone. */
  const seesMenus = CSS.supports("selector(:open)");
  const mayBeOpen = (node) => !seesMenus && node.nodeName === "SELECT" && node.matches(":focus");

  function patch(old, fresh) {
    const real = shown.get(old);
    if (old.isEqualNode(fresh) || mayBeOpen(real)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      old.nodeValue = real.nodeValue = fresh.nodeValue;
      return;
    }
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      for (const each of value === old.getAttribute(name) ? [] : [old, real]) {
        if (value === null) each.removeAttribute(name);
        else each.setAttribute(name, value);
      }
    }
    patchChildren(old, fresh, real);
  }

  /* A grid and a menu keep their order, with what is new at the end. A menu loses no option. */
  function patchChildren(old, fresh, real) {
    const isMenu = real.matches("select, optgroup");
    const keepsOrder = isMenu || real.matches(".grid");
    const unused = new Map();
    for (const child of old.childNodes) {
      if (!unused.has(keyOf(child))) unused.set(keyOf(child), []);
      unused.get(keyOf(child)).push(child);
    }
    const matches = [...fresh.childNodes].map((child) => [child, unused.get(keyOf(child))?.shift()]);
    for (const gone of isMenu ? [] : [...unused.values()].flat()) {
      shown.get(gone).remove();
      gone.remove();
    }
    let next = old.firstChild;
    for (const [child, match] of matches) {
      const copy = match ?? document.importNode(child, true);
      if (match) patch(match, child);
      else pair(copy, copy.cloneNode(true));
      if (keepsOrder && match) continue;
      // An element that moves loses the focus, so the text before it moves instead.
      if (copy === next || (next?.nodeType === Node.TEXT_NODE && copy === next.nextElementSibling)) {
        next = copy.nextSibling;
        continue;
      }
      const before = keepsOrder ? null : next;
      const place = before && shown.get(before);
      old.insertBefore(copy, before);
      real.insertBefore(shown.get(copy), place?.parentNode === real ? place : null);
    }
  }

  /* What must stay where it is: the row under the pointer, or the first row or heading in view. */
  function anchor() {
    const inView = (element) => {
      const { top, bottom, height } = element.getBoundingClientRect();
      return height && bottom > 60 && top < innerHeight;
    };
    const kinds = [".grid > li:hover", ".grid > li", "h2, .step", "section"];
    return kinds.map((kind) => [...document.querySelectorAll(kind)].find(inView)).find(Boolean);
  }

  function show() {
    if (served.isEqualNode(newest) || (seesMenus && document.querySelector("select:open"))) return;
    const held = scrollY ? anchor() : null;
    const top = held?.getBoundingClientRect().top;
    patch(served, newest);
    document.dispatchEvent(new Event("updated"));
    if (held?.isConnected) scrollBy(0, held.getBoundingClientRect().top - top);
  }

  /* The first page is a run's while there is only one, so the reader goes to its lasting address. */
  function leaveFor({ dataset }) {
    if (dataset.moved) location.replace(dataset.moved + location.search + location.hash);
    return dataset.moved;
  }

  async function catchUp() {
    const { root, stamp } = newest.dataset;
    if ((await (await fetch(`${root}stamp`)).text()) !== stamp) {
      const response = await fetch(location.pathname);
      if (!response.ok) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (leaveFor(page.body)) return;
      newest = page.body;
      document.title = page.title;
    }
    show();
  }

  async function follow() {
    if (!document.hidden) {
      const lost = await catchUp().then(() => false, () => true);
      document.getElementById("state").hidden = lost;
      document.getElementById("offline").hidden = !lost;
    }
    setTimeout(follow, POLL_MS);
  }

  pair(served, document.body);
  if (!leaveFor(document.body)) setTimeout(follow, POLL_MS);
})();
