// Each runner takes a suite, whose `files` are null for all, and gives `{ results, hasFailed }`. A result is
// `{ file, tests, isBroken }` and a test is `{ titles, status }`. A run that finds no tests has not failed.
const { execFileSync } = require("child_process");
const fs = require("fs");
const path = require("path");
const { nodeTestFiles } = require("./js_files.cjs");

/** What a runner wrote, or null. The file is removed, so that the next run cannot be credited with it. */
function take(file) {
  if (!fs.existsSync(file)) return null;
  const text = fs.readFileSync(file, "utf8");
  fs.rmSync(file);
  return text;
}

/** Jest's report, which Vitest writes too. */
function fromJestReport(file) {
  return JSON.parse(take(file) || '{"testResults": []}').testResults.map((result) => {
    const tests = result.assertionResults.map(({ ancestorTitles, title, status }) => ({
      titles: [...ancestorTitles.filter(Boolean), title],
      status: status === "passed" || status === "failed" ? status : "skipped",
    }));
    const isBroken = result.status === "failed" && !tests.some((test) => test.status === "failed");
    return { file: result.name, tests, isBroken };
  });
}

exports.jest = ({ files, places, scratch, launch }) => {
  const report = path.join(scratch, "jest.json");
  const options = ["--ci", "--bail=0", "--coverage=false", "--forceExit", "--reporters=default", "--json"];
  const chosen = files ? ["--runTestsByPath", ...files] : [];
  // An option that takes a list would swallow the places, so one that takes none comes between.
  const { status } = launch([...options, `--outputFile=${report}`, ...chosen], {
    places: `--passWithNoTests ${files ? "" : places}`,
  });
  return { results: fromJestReport(report), hasFailed: status !== 0 };
};

exports.vitest = ({ cwd, files, places, scratch, launch }) => {
  const report = path.join(scratch, "vitest.json");
  const options = ["--bail=0", "--coverage.enabled=false", "--reporter=default", "--reporter=json"];
  const filters = (files || []).map((file) => path.relative(cwd, file));
  const { status } = launch([...options, `--outputFile.json=${report}`, ...filters], {
    places: files ? "" : `--watch=false ${places}`,
  });
  const results = fromJestReport(report);
  return { results, hasFailed: status !== 0 && results.length > 0 };
};

/** Mocha stops at a file that cannot be loaded, so it is run again without all such files. */
exports.mocha = ({ files, places, scratch, launch }) => {
  const [request, report] = [path.join(scratch, "request.json"), path.join(scratch, "mocha.json")];
  const options = ["--require", path.join(__dirname, "js_mocha.cjs"), "--no-parallel", "--exit"];
  for (const broken = []; ; ) {
    fs.writeFileSync(request, JSON.stringify({ files, broken, report }));
    const { status } = launch(options, { places, variables: { OWNBENCH_MOCHA_REQUEST: request } });
    const { results = [], unloadable = [], isUnfinished } = JSON.parse(take(report) || "{}");
    broken.push(...unloadable);
    if (unloadable.length === 0) {
      const asked = broken.filter((file) => !files || files.includes(file));
      return {
        results: [...results, ...asked.map((file) => ({ file, tests: [], isBroken: true }))],
        hasFailed: isUnfinished || (status !== 0 && results.length > 0),
      };
    }
  }
};

/** A process for each file, as `node --test` has it. Started from here, a test is known by the file that was run. */
exports.node = ({ cwd, files, places, scratch, launch }) => {
  const report = path.join(scratch, "node.jsonl");
  const reporter = path.join(__dirname, "js_node_test.cjs");
  const options = ["spec", reporter].flatMap((name) => [`--test-reporter=${name}`, "--test-reporter-destination=stdout"]);
  const words = execFileSync("bash", ["-c", `printf '%s\\0' ${places}`], { cwd, encoding: "utf8" });
  const all = nodeTestFiles(cwd, words.split("\0").filter(Boolean));
  const results = (files ? all.filter((file) => files.includes(file)) : all).map((file) => {
    const variables = { OWNBENCH_NODE_FILE: file, OWNBENCH_NODE_REPORT: report };
    const { status } = launch([`--require=${reporter}`, ...options, file], { variables });
    const events = (take(report) || "").split("\n").slice(0, -1).map(JSON.parse);
    const tests = events.filter((event) => event.titles);
    for (const { brokenSuite } of events.filter((event) => event.brokenSuite)) {
      const inside = tests.filter(({ titles }) => brokenSuite.every((title, depth) => titles[depth] === title));
      for (const test of inside.filter((test) => test.status === "passed")) test.status = "failed";
    }
    // A plain script is one test, which passes by running to its end: exiting with 0 on the way is not enough.
    const isScript = !/["']node:test["']/.test(fs.readFileSync(file, "utf8"));
    if (isScript && tests.length === 0 && events.some((event) => event.ranToEnd)) {
      tests.push({ titles: [], status: "passed" });
    }
    const isBroken = (status !== 0 || tests.length === 0) && !tests.some((test) => test.status === "failed");
    return { file, tests, isBroken };
  });
  return { results, hasFailed: false };
};
