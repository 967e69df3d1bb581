/* everyrun site: any two trials side by side. The address names them: ?a=RUN/TASK/TRIAL&b=...

   A step's markup comes from its task's steps.js, where it was cleaned and escaped as for a page. */
"use strict";
(() => {
  const MOST_COMPARISONS = 4e6;
  const sides = ["a", "b"].map((name) => document.getElementById(`side-${name}`));
  const menu = (side, name) => side.querySelector(`[name=${name}]`);
  const loaded = new Map();
  const load = (src) => loaded.get(src) ?? loaded.set(src, loadData(src)).get(src);

  /* Only what the menu offers can be chosen, so no part of the address becomes a path. */
  function choose(select, value, options) {
    if (options) select.replaceChildren(...options.map(([id, text]) => new Option(text, id)));
    select.value = value;
    if (select.selectedIndex < 0) select.selectedIndex = 0;
    return select.value;
  }

  /* With no trial named, it takes one that ended unlike `other`. */
  async function pick(side, wanted, other) {
    const [runId, taskId, trialId] = wanted;
    const run = choose(menu(side, "run"), runId);
    const task = choose(menu(side, "task"), taskId, await load(`${run}/tasks.js`));
    const { trials, steps } = task ? await load(`${run}/${task}/steps.js`) : { trials: [] };
    const fallback =
      trials.find((each) => other && each.outcome !== other.outcome) ??
      trials.find((each) => each.id !== other?.id);
    const options = trials.map((each) => [each.id, `${each.name}: ${each.outcome}`]);
    const id = choose(menu(side, "trial"), trialId ?? fallback?.id, options);
    const trial = trials.find((each) => each.id === id);
    if (!trial) throw new Error("no trial");
    const path = `${run}/${task}/${id}`;
    const link = Object.assign(element("a", "", `${trial.name} ${trial.outcome}`), { href: `${path}.html` });
    const isStandIn = wanted.some((part, at) => part && part !== [run, task, id][at]);
    const note = isStandIn ? "This site does not have the trial that was asked for. " : "";
    side.querySelector(".hint").replaceChildren(note, link, trial.problem && `: ${trial.problem}`);
    return { ...trial, path, steps: trial.steps.map((number) => stepFrom(steps[number], path)) };
  }

  function stepFrom(markup, path) {
    const step = Object.assign(element("template"), { innerHTML: markup }).content.firstElementChild;
    step.querySelector(".who a").setAttribute("href", `${path}.html#${step.id}`);
    step.removeAttribute("id");
    for (const call of step.querySelectorAll(".sent")) call.remove();
    const speaker = step.querySelector(".who b").textContent;
    const text = step.querySelector(".body").textContent;
    const tools = [...step.querySelectorAll(".call > summary code")].map((each) => each.textContent);
    const tool = step.dataset.tool ?? (tools.join(" ") || text);
    step.keys = [`${speaker} ${tool} ${text}`, `${speaker} ${tool}`, `${speaker} ${tools.length > 0}`];
    return step;
  }

  /* Pairs of steps: by the longest common subsequence of each key in turn, in the gaps left. */
  function align(one, other, level = 0) {
    const [n, m] = [one.length, other.length];
    if (level === 3 || !n || !m || n * m > MOST_COMPARISONS) {
      return Array.from({ length: Math.max(n, m) }, (_, at) => [one[at], other[at]]);
    }
    const isSame = (i, j) => one[i].keys[level] === other[j].keys[level];
    const longest = Array.from({ length: n + 1 }, () => new Uint32Array(m + 1));
    for (let i = n - 1; i >= 0; i--) {
      for (let j = m - 1; j >= 0; j--) {
        longest[i][j] = isSame(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
      }
    }
    const rows = [];
    let [i, j, fromI, fromJ] = [0, 0, 0, 0];
    while (i < n && j < m) {
      if (isSame(i, j)) {
        rows.push(...align(one.slice(fromI, i), other.slice(fromJ, j), level + 1), [one[i], other[j]]);
        [fromI, fromJ] = [++i, ++j];
      } else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
      else j++;
    }
    return [...rows, ...align(one.slice(fromI), other.slice(fromJ), level + 1)];
  }

  /* In two calls of one tool, the lines of the arguments that the other lacks. */
  function markArguments(steps) {
    const blocks = steps.map((step) => [...step.querySelectorAll(".call > pre")]);
    const bare = (line) => line.replace(/,$/, "");
    const lines = blocks.map((own) => new Set(own.flatMap((pre) => pre.textContent.split("\n").map(bare))));
    blocks.forEach((own, side) => {
      for (const pre of own) {
        const shown = (line) => (lines[1 - side].has(bare(line)) ? line : element("mark", "", line));
        pre.replaceChildren(...pre.textContent.split("\n").flatMap((line) => [shown(line), "\n"]));
        pre.parentElement.open = steps.some((step) => step.matches(".suspect"));
      }
    });
  }

  function row(steps, trials) {
    const isSame = steps[0]?.keys[0] === steps[1]?.keys[0];
    if (!isSame && steps[0]?.keys[1] === steps[1]?.keys[1]) markArguments(steps);
    const cells = steps.map((step, side) => {
      const cell = step ? element("ol", `steps ${trials[side].outcome}`, step) : element("div", "absent");
      cell.dataset.side = "AB"[side];
      return cell;
    });
    const isFlagged = steps.some((step) => step?.querySelector(".flag, .aside, .starts"));
    return element("div", `row ${isSame ? "same" : "differs"}${isFlagged ? " flagged" : ""}`, ...cells);
  }

  function draw(a, b, at) {
    const [i, j] = at;
    const isAnchored = a.steps[i - 1] && b.steps[j - 1];
    if (isAnchored) for (const step of [a.steps[i - 1], b.steps[j - 1]]) step.classList.add("suspect");
    const pairs = isAnchored
      ? [
          ...align(a.steps.slice(0, i - 1), b.steps.slice(0, j - 1)),
          [a.steps[i - 1], b.steps[j - 1]],
          ...align(a.steps.slice(i), b.steps.slice(j)),
        ]
      : align(a.steps, b.steps);
    const rows = pairs.map((steps) => row(steps, [a, b]));
    document.getElementById("aligned").replaceChildren(...rows);
    const same = rows.filter((each) => each.matches(".same")).length;
    const jump = (text, target) =>
      target ? [Object.assign(element("button", "", text), { onclick: () => target.scrollIntoView({ block: "center" }) })] : [];
    document.getElementById("between").replaceChildren(
      element("span", "", `${same} of ${rows.length} rows are the same, and are dimmed.`),
      ...jump("First difference", rows.find((each) => each.matches(".differs"))),
      ...jump("Suspect", rows.find((each) => each.querySelector(".suspect"))),
    );
  }

  async function show(first, second, at = []) {
    try {
      const a = await pick(sides[0], first);
      const b = await pick(sides[1], second ?? a.path.split("/").slice(0, 2), a);
      history.replaceState(history.state, "", `?a=${a.path}&b=${b.path}${at.length ? `&at=${at}` : ""}`);
      draw(a, b, at);
    } catch {
      loaded.clear();
      document.getElementById("aligned").replaceChildren();
      document.getElementById("between").replaceChildren("No trial of this task could be loaded.");
    }
  }

  let showing = Promise.resolve();
  document.getElementById("two").addEventListener("change", ({ target }) => {
    const chosen = sides.map((side) => {
      const [run, task, trial] = ["run", "task", "trial"].map((name) => menu(side, name).value);
      return side.contains(target) && target.name !== "trial" ? [run, task] : [run, task, trial];
    });
    showing = showing.then(() => show(...chosen));
  });
  const query = new URLSearchParams(location.search);
  const [a, b] = ["a", "b"].map((name) => query.get(name)?.split("/"));
  showing = show(a ?? [], b, query.get("at")?.split(",").map(Number));
})();
