"use strict";
const dialog = document.getElementById("trial");
const LINE_KINDS = [["diff --git", "file"], ["+++", "meta"], ["---", "meta"], ["index ", "meta"], ["@@", "hunk"], ["+", "add"], ["-", "del"]];
let data, marks, current;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function diff(patch) {
  const block = element("pre", "", "diff");
  for (const line of patch.trimEnd().split("\n")) {
    block.append(element("span", line, LINE_KINDS.find(([start]) => line.startsWith(start))?.[1]));
  }
  return block;
}

function show(index) {
  // Not before they are needed, since a large report has tens of thousands.
  data ??= JSON.parse(document.getElementById("data").textContent);
  marks ??= document.querySelectorAll(".grid i");
  if (!marks[index]) return;
  current = index;
  const [id, outcome, usd, seconds, tokensIn, tokensOut, texts] = data.trials[index];
  const cell = marks[index].parentElement;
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
    element("p", `${marks[index].textContent} ${outcome}`, `mark ${outcome}`),
    element("p", facts.filter(Boolean).join(" · ")),
    element("p", id, "soft"),
  ];
  for (const [heading, place] of Object.entries(texts)) {
    parts.push(element("h3", heading), heading === "Patch" ? diff(data.texts[place]) : element("pre", data.texts[place]));
  }
  document.getElementById("details").replaceChildren(...parts);
  if (!dialog.open) dialog.showModal();
}

addEventListener("click", ({ target }) => {
  if (target.matches(".grid i")) show(Number(target.parentElement.dataset.first) + [...target.parentElement.children].indexOf(target));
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
