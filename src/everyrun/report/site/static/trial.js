/* everyrun site: a trial's outline, its requests to a model, and buttons that copy. */
"use strict";

function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children);
  return made;
}

/* What one of the site's scripts of data holds. A page from a file can fetch nothing else. */
function loadData(src) {
  return new Promise((resolve, reject) => {
    const script = Object.assign(element("script"), { src, onerror: reject });
    script.addEventListener("data", ({ detail }) => resolve(detail));
    script.onload = () => script.remove();
    document.head.append(script);
  });
}

(() => {
  const LEAST_STEPS = 6;
  const textOf = (parent, selector) => parent.querySelector(selector)?.textContent.trim() ?? "";

  function copyButton(source) {
    const button = Object.assign(element("button", "copy", "Copy"), { type: "button" });
    button.onclick = async () => {
      getSelection().selectAllChildren(source);
      try {
        await navigator.clipboard.writeText(source.textContent);
        getSelection().removeAllRanges();
        button.textContent = "Copied";
      } catch {
        button.textContent = "Selected"; // A page from plain HTTP has no clipboard.
      }
      setTimeout(() => (button.textContent = "Copy"), 1500);
    };
    return button;
  }

  function outlineRow(step) {
    const calls = [...step.querySelectorAll(".call > summary code")].map((each) => each.textContent);
    const failed = step.querySelector(".broke") ? "error" : "";
    const what = calls.length
      ? element("code", "", calls.join(", "))
      : (step.dataset.tool ?? textOf(step, ".body .said").slice(0, 80));
    const writes = Number(step.dataset.writes ?? 0);
    const spent = [...step.querySelectorAll(".sent small")].map((each) => each.textContent);
    const link = element(
      "a",
      ["suspect", "doubtful", "diverged"].filter((name) => step.classList.contains(name)).join(" "),
      element("span", "number", step.id.slice("step-".length)),
      element("span", "gist", element("b", "", textOf(step, ".who b")), " ", what),
      element("span", "writes", writes ? `${writes} ${writes > 1 ? "rows" : "row"}` : failed),
      ...spent.filter(Boolean).map((text) => element("small", "", text)),
    );
    link.href = `#${step.id}`;
    return element("li", "", link);
  }

  function drawOutline() {
    const transcript = document.querySelector(".transcript");
    const steps = [...(transcript?.querySelectorAll(".step") ?? [])];
    if (steps.length < LEAST_STEPS) return;
    const earlier = transcript.querySelector(".outline");
    const list = element("ol", "", ...steps.map(outlineRow));
    if (earlier) return earlier.querySelector("ol").replaceWith(list);
    const outline = element("details", "outline", element("summary", "", `Outline of ${steps.length} steps`), list);
    outline.open = matchMedia("(min-width: 1001px)").matches;
    transcript.prepend(outline);
  }

  /* Marks the first step in view, and keeps its row in the outline's own view. */
  function followScroll() {
    const outline = document.querySelector(".outline[open]");
    const steps = [...document.querySelectorAll(".transcript .step")];
    const step = steps.find((each) => each.getBoundingClientRect().bottom > 80);
    const link = step && outline?.querySelector(`[href="#${step.id}"]`);
    if (!link || link.hasAttribute("aria-current")) return;
    outline.querySelector("[aria-current]")?.removeAttribute("aria-current");
    link.setAttribute("aria-current", "step");
    if (!outline.matches(":hover")) outline.scrollTop = link.offsetTop - outline.clientHeight / 2;
  }

  /* The body as JSON, with what the call before it also sent dimmed. */
  function requestText(request, earlier, texts) {
    const known = new Set(earlier.flat(2));
    const part = (number, text) => element("span", known.has(number) ? "again" : "new", text);
    const joined = (parts) => parts.flatMap((each, index) => (index ? [",\n", each] : [each]));
    const fields = request.map((field) => {
      if (!Array.isArray(field)) return part(field, texts[field].slice(2, -2));
      const [name, numbers] = field;
      const messages = numbers.map((n) => part(n, `    ${texts[n].replaceAll("\n", "\n    ")}`));
      return element("span", "", `  "${name}": [\n`, ...joined(messages), "\n  ]");
    });
    return element("pre", "", "{\n", ...joined(fields), "\n}");
  }

  let requests;
  async function fillRequest(fold) {
    const filled = fold.querySelector(".filled");
    if (filled.querySelector("pre")) return;
    try {
      const { calls, texts } = await (requests ??= loadData("requests.js"));
      const own = calls[document.querySelector("#conversation").dataset.file];
      const { request, response } = own[fold.dataset.call];
      const earlier = own[fold.dataset.call - 1]?.request ?? [];
      const body = requestText(request, earlier, texts);
      const block = (title, pre) => [
        element("p", "label", element("b", "", title), copyButton(pre)),
        Object.assign(pre, { tabIndex: 0 }),
      ];
      filled.replaceChildren(
        ...block(earlier.length ? "Request, dimmed where it repeats the one before" : "Request", body),
        ...(Number.isInteger(response) ? block("Response", element("pre", "", texts[response])) : []),
      );
      if (earlier.length) body.scrollTop = (body.querySelector(".new")?.offsetTop ?? 0) - 40;
    } catch {
      requests = null;
      filled.replaceChildren(element("p", "hint", "The request could not be loaded."));
    }
  }

  function unfoldTarget() {
    const target = document.querySelector(".step:target");
    for (const fold of target?.querySelectorAll(".body details") ?? []) fold.open = true;
  }

  function enhance() {
    drawOutline();
    for (const line of document.querySelectorAll(".commands li:not(:has(button))")) {
      line.append(copyButton(line.querySelector("code")));
    }
  }

  document.addEventListener("toggle", ({ target }) => target.open && target.dataset.call && fillRequest(target), true);
  document.addEventListener("scroll", followScroll, { passive: true });
  document.addEventListener("updated", enhance);
  window.addEventListener("hashchange", unfoldTarget);
  window.addEventListener("load", unfoldTarget);
  enhance();
})();
