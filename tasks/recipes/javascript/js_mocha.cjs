// Given to Mocha with --require. Mocha loads every file that it would, since one may set up the others, but runs
// only the tests of those asked for. A file that cannot be loaded is reported, and so is each test's result.
const fs = require("fs");
const path = require("path");

const request = process.env.OWNBENCH_MOCHA_REQUEST;
const Mocha = Object.keys(require.cache)
  .filter((file) => /mocha\.c?js$/.test(file))
  .map((file) => require.cache[file].exports)
  .find((exported) => exported.prototype && exported.prototype.loadFiles);
// Tests may replace these, or start a Mocha of their own.
const { writeFileSync } = fs;
const exit = process.exit.bind(process);

function loadApart({ broken, report }) {
  const { loadFiles, loadFilesAsync } = Mocha.prototype;
  const unloadable = [];
  const note = (file, error) => {
    console.error(`${file} cannot be loaded:`, error);
    unloadable.push(file);
  };
  function* eachFile(mocha) {
    Object.assign(Mocha.prototype, { loadFiles, loadFilesAsync });
    const files = mocha.files.map((file) => path.resolve(file)).filter((file) => !broken.includes(file));
    for (const file of files) {
      mocha.files = [file];
      yield file;
    }
    mocha.files = files;
    if (unloadable.length > 0) {
      writeFileSync(report, JSON.stringify({ unloadable }));
      exit(1);
    }
    // This stays if the process ends before the run does.
    writeFileSync(report, JSON.stringify({ isUnfinished: files.length > 0 }));
  }
  Mocha.prototype.loadFiles = function () {
    for (const file of eachFile(this)) {
      try {
        loadFiles.call(this);
      } catch (error) {
        note(file, error);
      }
    }
  };
  Mocha.prototype.loadFilesAsync = async function (...options) {
    for (const file of eachFile(this)) await loadFilesAsync.apply(this, options).catch((error) => note(file, error));
  };
}

/** Drops the tests that are not asked for, and lists the others. */
function narrow(suite, files) {
  suite.bail(false);
  suite.tests = suite.tests.filter((test) => !files || files.includes(test.file));
  return [...suite.tests, ...suite.suites.flatMap((inner) => narrow(inner, files))];
}

function reportResults({ files, report }) {
  const { run } = Mocha.Runner.prototype;
  Mocha.Runner.prototype.run = function (...options) {
    Mocha.Runner.prototype.run = run;
    // A test that is never reached, because a hook failed before it, has no status.
    const statuses = new Map(narrow(this.suite, files).map((test) => [test, null]));
    const mark = (test, status) => {
      const first = (test.retriedTest && test.retriedTest()) || test;
      if (statuses.get(first) !== "failed") statuses.set(first, status);
    };
    this.on("pass", (test) => mark(test, "passed"));
    this.on("pending", (test) => mark(test, "skipped"));
    this.on("fail", (failed) => {
      if (failed.type === "test") mark(failed, "failed");
      else if (/^"\w+ each"/.test(failed.title) && failed.ctx.currentTest) mark(failed.ctx.currentTest, "failed");
      else if (failed.type === "hook") failed.parent.eachTest((test) => test.isPending() || mark(test, "failed"));
    });
    this.prependOnceListener("end", () => {
      const results = new Map();
      for (const [test, status] of [...statuses].filter(([test]) => test.file)) {
        if (!results.has(test.file)) results.set(test.file, { file: test.file, tests: [] });
        results.get(test.file).tests.push({ titles: test.titlePath(), status: status || "failed" });
      }
      writeFileSync(report, JSON.stringify({ results: [...results.values()] }));
    });
    return run.apply(this, options);
  };
}

/** Some releases of Mocha exit with 0 when a global teardown throws. */
function watchTeardown() {
  const { runGlobalTeardown } = Mocha.prototype;
  Mocha.prototype.runGlobalTeardown = function (...options) {
    return runGlobalTeardown.apply(this, options).catch((error) => {
      console.error("The global teardown failed:", error);
      exit(1);
    });
  };
}

if (request && Mocha) {
  delete process.env.OWNBENCH_MOCHA_REQUEST;
  const asked = JSON.parse(fs.readFileSync(request, "utf8"));
  loadApart(asked);
  reportResults(asked);
  watchTeardown();
}
