// Runs one suite with the project's own runner, and adds its results to a folder of JUnit reports.
//
//   js_suite.cjs --report FOLDER --runner NAME --launch COMMAND [--places WORDS] [--in FOLDER]
//                [--apart FOLDER]... [--before COMMAND]... [--after COMMAND]... -- [FILE]...
const { spawnSync } = require("child_process");
const fs = require("fs");
const os = require("os");
const path = require("path");
const { compiledCopies, sourcesOf } = require("./js_files.cjs");
const { junit } = require("./js_junit.cjs");
const runners = require("./js_runners.cjs");

function readArguments(words) {
  const options = { in: ["."], places: [""], apart: [], before: [], after: [] };
  while (words[0] !== "--") {
    const [flag, value] = words.splice(0, 2);
    const name = flag.slice(2);
    options[name] = ["apart", "before", "after"].includes(name) ? [...options[name], value] : [value];
  }
  return { ...options, files: words.slice(1) };
}

/** Runs the steps in one shell, and gives the folder and the variables that they leave, and the steps that failed. */
function prepare(folder, steps, scratch) {
  const env = { ...process.env, PATH: `${folder}/node_modules/.bin${path.delimiter}${process.env.PATH}` };
  const state = path.join(scratch, "state.json");
  const mark = (at) => path.join(scratch, `failed-${at}`);
  if (steps.length > 0) {
    const save = 'fs.writeFileSync(process.argv[1], JSON.stringify({ cwd: process.cwd(), env: process.env }))';
    // A step may fail and still make what the tests need, as tsc does on a type error.
    const script = [...steps.map((step, at) => `${step}\n[ $? = 0 ] || : >"$3${at}"`), 'node --eval "$1" "$2"'].join("\n");
    spawnSync("bash", ["-c", script, "bash", save, state, mark("")], { cwd: folder, env, stdio: "inherit" });
  }
  const left = fs.existsSync(state) ? JSON.parse(fs.readFileSync(state, "utf8")) : { cwd: folder, env };
  return { ...left, failedSteps: steps.filter((_, at) => fs.existsSync(mark(at))) };
}

function main() {
  const options = readArguments(process.argv.slice(2));
  const project = process.cwd();
  const folder = path.resolve(options.in[0]);
  const holds = (outer, file) => file.startsWith(path.resolve(outer) + path.sep);
  const isApart = (file) => options.apart.some((inner) => holds(inner, file));
  const asked = options.files.map((file) => path.resolve(file)).filter((file) => holds(folder, file) && !isApart(file));
  if (options.files.length > 0 && asked.length === 0) return;

  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "suite-"));
  const { cwd, env, failedSteps } = prepare(folder, options.before, scratch);
  const { results, hasFailed } = runners[options.runner[0]]({
    cwd,
    scratch,
    places: options.places[0],
    files: asked.length > 0 ? [...asked, ...compiledCopies(folder, asked)] : null,
    launch: (words, { places = "", variables = {} } = {}) =>
      spawnSync("bash", ["-c", `${options.launch[0]} ${places} "$@"`, "bash", ...words], {
        cwd,
        env: { ...env, ...variables },
        stdio: "inherit",
      }),
  });
  const fails = (step) => spawnSync("bash", ["-c", step], { cwd, env, stdio: "inherit" }).status !== 0;
  if (asked.length === 0) failedSteps.push(...options.after.filter(fails));
  fs.rmSync(scratch, { recursive: true, force: true });

  const [report] = options.report;
  fs.mkdirSync(report, { recursive: true });
  const sources = sourcesOf(folder, results.map(({ file }) => file));
  const own = results.map((result, i) => ({ ...result, source: sources[i] })).filter(({ file }) => !isApart(file));
  const isExplained = results.some(({ tests, isBroken }) => isBroken || tests.some((test) => test.status === "failed"));
  const failures = [...failedSteps, ...(hasFailed && !isExplained ? options.runner : [])];
  const named = failures.map((name) => [path.relative(project, folder), name].filter(Boolean).join("/"));
  fs.writeFileSync(path.join(report, `${fs.readdirSync(report).length}.xml`), junit(project, own, named));
}

main();
