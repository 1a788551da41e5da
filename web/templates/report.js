"use strict";
const dialog = document.getElementById("trial");
const LINE_KINDS = [["diff --git", "file"], ["+++", "meta"], ["---", "meta"], ["@@", "hunk"], ["+", "add"], ["-", "del"]];
let data, cells, current;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function diff(patch) {
  const block = element("pre", "", "diff");
  for (const line of patch.trimEnd().split("\n").filter((line) => !line.startsWith("index "))) {
    block.append(element("span", line, LINE_KINDS.find(([start]) => line.startsWith(start))?.[1]));
  }
  return block;
}

function show(index) {
  // Parsed on first use, since a large report has tens of thousands of trials.
  data ??= JSON.parse(document.getElementById("data").textContent);
  cells ??= [...document.querySelectorAll(".grid td")];
  if (!data.trials[index]) return;
  current = index;
  const [id, outcome, usd, seconds, tokensIn, tokensOut, texts] = data.trials[index];
  const cell = cells.findLast((cell) => cell.dataset.first <= index);
  const task = cell.parentElement.cells[0].firstChild.textContent;
  const config = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
  const facts = [
    usd === null ? "cost unknown" : `$${usd.toFixed(usd < 0.1 ? 4 : 2)}`,
    seconds !== null && `${seconds} s`,
    tokensIn !== null && `${tokensIn.toLocaleString("en")} tokens in`,
    tokensOut !== null && `${tokensOut.toLocaleString("en")} out`,
  ];
  const parts = [
    element("h2", `${config} on ${task}`),
    element("p", `${cell.textContent[index - cell.dataset.first]} ${outcome}`, `mark ${outcome}`),
    element("p", facts.filter(Boolean).join(" · ")),
    element("p", id, "soft"),
  ];
  for (const [heading, place] of Object.entries(texts)) {
    const text = data.texts[place];
    parts.push(element("h3", heading), text.startsWith("diff --git") ? diff(text) : element("pre", text));
  }
  document.getElementById("details").replaceChildren(...parts);
  if (!dialog.open) dialog.showModal();
}

function markAt(stretch, x) {
  const { left, width } = stretch.getBoundingClientRect();
  const count = stretch.textContent.length;
  let index = Number(stretch.parentElement.dataset.first);
  for (let before = stretch; (before = before.previousElementSibling); ) index += before.textContent.length;
  return index + Math.max(0, Math.min(count - 1, Math.floor(((x - left) / width) * count)));
}

addEventListener("click", ({ target, clientX }) => {
  if (target.matches(".grid i")) show(markAt(target, clientX));
  if (target.dataset?.step) show(current + Number(target.dataset.step));
});

addEventListener("keydown", (event) => {
  if (dialog?.open && event.key === "ArrowLeft") show(current - 1);
  if (dialog?.open && event.key === "ArrowRight") show(current + 1);
  if (event.key === "Enter" && event.target.dataset.first) {
    event.preventDefault();
    show(Number(event.target.dataset.first));
  }
});

addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
