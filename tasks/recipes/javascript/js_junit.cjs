// Writes results as JUnit. An id is `file::suite > test`, and a second test of one name ends in ` (2)`.
const path = require("path");

const MARKS = { passed: "", skipped: "<skipped/>", failed: "<failure/>" };
const OUTSIDE = "(outside any test)";

/** A local sandbox lies in a new folder each time, and a title may hold a path. */
function placeless(id) {
  return process.env.OWNBENCH_ROOT ? id.split(process.env.OWNBENCH_ROOT).join("") : id;
}

function attribute(text) {
  return text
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
  if (!isBroken || cases.some(([, status]) => status === "failed")) return cases;
  return [...cases, [cases.length === 0 ? name : `${name} ${OUTSIDE}`, "failed"]];
}

function testcase(id, status, file) {
  const place = file ? ` file="${attribute(file)}"` : "";
  return `<testcase name="${attribute(placeless(id))}"${place}>${MARKS[status]}</testcase>\n`;
}

/** `failures` name what failed outside the files: a step of the script, or the run, as when a teardown throws. */
exports.junit = (project, results, failures) => {
  const lines = results.flatMap((result) =>
    casesOf(project, result).map(([id, status]) => testcase(id, status, path.relative(project, result.source))),
  );
  lines.push(...failures.map((name) => testcase(`${name} ${OUTSIDE}`, "failed")));
  return `<?xml version="1.0" encoding="UTF-8"?>\n<testsuite>\n${lines.join("")}</testsuite>\n`;
};
