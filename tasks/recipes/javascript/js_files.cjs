// Finds test files in the tree.
const fs = require("fs");
const path = require("path");

const NAMED_AS_TEST = /(^|\/)(test\/.*|test(-[^/]*)?|[^/]*[._-]test|[^/]*\.spec)\.[cm]?[jt]s$/;
const SCRIPT = /\.[cm]?js$/;
const WILDCARDS = { "**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "[!": "[^", "[": "[", "]": "]" };

function walk(folder) {
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    if (entry.name === "node_modules" || entry.name === ".git") return [];
    return entry.isDirectory() ? walk(path.join(folder, entry.name)) : [path.join(folder, entry.name)];
  });
}

function matcher(glob) {
  const closers = [];
  const source = glob.replace(/[?*+@]\(|\*\*\/?|\[!|[^\w/-]/g, (token) => {
    if (token === "{" || /^.\($/.test(token)) {
      closers.push(/^[?*+]/.test(token) ? `)${token[0]}` : ")");
      return "(";
    }
    if (closers.length > 0 && "})".includes(token)) return closers.pop();
    if (closers.length > 0 && ",|".includes(token)) return "|";
    return WILDCARDS[token] || `\\${token}`;
  });
  return new RegExp(`^${source}$`);
}

/** The files that `node --test` would run, given these files, folders and globs. */
exports.nodeTestFiles = (folder, places) => {
  const all = walk(folder).map((file) => path.relative(folder, file));
  const usual = (file) => NAMED_AS_TEST.test(file) && !/(^|\/)\.|\.d\.[cm]?ts$/.test(file);
  const found = (places.length > 0 ? places : ["."]).flatMap((place) => {
    const inside = path.relative(folder, path.resolve(folder, place));
    if (all.includes(inside)) return [inside];
    const below = all.filter((file) => inside === "" || file.startsWith(`${inside}/`));
    return below.length > 0 ? below.filter(usual) : all.filter((file) => matcher(inside).test(file));
  });
  return [...new Set(found)].sort().map((file) => path.join(folder, file));
};

function stem(folder, file) {
  return path.relative(folder, file).replace(/\.[cm]?[jt]sx?$/, "");
}

/** How the path of a file's compiled copy may end, the longest first. */
function tails(folder, file) {
  const own = stem(folder, file);
  return /\.[cm]?tsx?$/.test(file) ? [own, own.slice(own.indexOf("/") + 1)] : [own.replace(/^src\//, "")];
}

/** What a build has made of these files, such as `dist/test/a.js` of `test/a.ts` or `lib/a.js` of `src/a.ts`. */
exports.compiledCopies = (folder, files) => {
  const scripts = walk(folder).filter((file) => SCRIPT.test(file));
  return files.flatMap((file) => {
    const ends = tails(folder, file);
    return scripts.filter((script) => script !== file && ends.some((end) => `/${stem(folder, script)}`.endsWith(`/${end}`)));
  });
};

/** For each test file that ran, the one that it was compiled from, or else itself. */
exports.sourcesOf = (folder, files) => {
  const ran = new Set(files);
  const candidates = walk(folder).filter(
    (file) => !ran.has(file) && /^(src\/.*\.[cm]?jsx?|.*(?<!\.d)\.[cm]?tsx?)$/.test(path.relative(folder, file)),
  );
  const tests = candidates.filter((file) => /test|spec/i.test(path.relative(folder, file)));
  const byTail = new Map(tests.flatMap((file) => tails(folder, file).map((tail) => [tail, file])));
  return files.map((file) => {
    const parts = SCRIPT.test(file) ? stem(folder, file).split("/") : [];
    return parts.map((_, i) => byTail.get(parts.slice(i).join("/"))).find(Boolean) || file;
  });
};
