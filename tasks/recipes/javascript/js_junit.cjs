// Writes results as JUnit. An id is `file::suite > test`, and a second test of one name ends in ` (2)`.
const path = require("path");

const MARKS = { passed: "", skipped: "<skipped/>", failed: "<failure/>" };

function attribute(text) {
  // A local sandbox lies in a new folder each time, and a title may hold a path.
  const placeless = process.env.OWNBENCH_ROOT ? text.split(process.env.OWNBENCH_ROOT).join("") : text;
  return placeless
    .replace(/[\0-\x1f\ud800-\udfff\ufffe\uffff]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .replace(/[&<>"]/g, (c) => `&#${c.charCodeAt(0)};`);
}

/** A file that fails outside its tests, as when it cannot be loaded, fails all of them. */
function casesOf(project, { file, tests, isBroken }) {
  const name = path.relative(project, file);
  const seen = new Map();
  const cases = tests.map(({ titles, status }) => {
    const id = titles.length > 0 ? `${name}::${titles.join(" > ")}` : name;
    seen.set(id, (seen.get(id) || 0) + 1);
    return [seen.get(id) > 1 ? `${id} (${seen.get(id)})` : id, isBroken && status === "passed" ? "failed" : status];
  });
  return isBroken && cases.length === 0 ? [[name, "failed"]] : cases;
}

exports.junit = (project, results) => {
  const cases = results.flatMap((result) => casesOf(project, result));
  const lines = cases.map(([id, status]) => `<testcase name="${attribute(id)}">${MARKS[status]}</testcase>\n`);
  return `<?xml version="1.0" encoding="UTF-8"?>\n<testsuite>\n${lines.join("")}</testsuite>\n`;
};
