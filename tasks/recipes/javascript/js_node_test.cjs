// A reporter for node:test, which writes a line of JSON for each result. It is also loaded ahead of the test file.
const fs = require("fs");

const { OWNBENCH_NODE_FILE, OWNBENCH_NODE_REPORT } = process.env;
// A process that a test forks inherits Node's options, and with them this file.
const isUnderTest = process.argv[1] === OWNBENCH_NODE_FILE;

function record(event) {
  if (isUnderTest) fs.appendFileSync(OWNBENCH_NODE_REPORT, `${JSON.stringify(event)}\n`);
}

process.once("beforeExit", () => record({ ranToEnd: true }));

module.exports = async function* report(events) {
  const open = [];
  for await (const { type, data } of events) {
    if (type === "test:start") open[data.nesting] = data.name;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const titles = [...open.slice(0, data.nesting), data.name];
    const isSkipped = [data.skip, data.todo].some((reason) => reason !== undefined && reason !== false);
    if (data.details.type !== "suite") {
      record({ titles, status: isSkipped ? "skipped" : type === "test:pass" ? "passed" : "failed" });
    } else if (type === "test:fail" && data.details.error.failureType !== "subtestsFailed") {
      record({ brokenSuite: titles });
    }
  }
};
