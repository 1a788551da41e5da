// Puts the user's registries into a frozen yarn.lock, where `registry:NAME PATH` stands for a URL.
const { execFileSync } = require("child_process");
const fs = require("fs");

const registries = new Map();

function registryOf(name) {
  const scope = name.startsWith("@") ? name.split("/")[0] : null;
  if (scope && !registries.has(scope)) {
    const asked = ["config", "get", `${scope}:registry`, "--no-workspaces"];
    registries.set(scope, execFileSync("npm", asked, { encoding: "utf8" }).trim());
  }
  const registry = /^http/.test(registries.get(scope)) ? registries.get(scope) : process.env.YARN_REGISTRY;
  return registry.replace(/\/*$/, "/");
}

const lock = fs.readFileSync("yarn.lock", "utf8");
fs.writeFileSync(
  "yarn.lock",
  lock.replace(/"registry:(\S+) ([^"]+?)#?"/g, (_, name, path) => `"${new URL(path, registryOf(name))}"`),
);
