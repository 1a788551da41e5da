#!/usr/bin/env bash
# Unpacks the real runners and installers that the tests of JavaScript use: Jest, Mocha and TypeScript from Debian,
# pnpm and both Yarns from conda-forge. Unpacked, not installed, since Debian's conflict with any other Node.
set -euo pipefail
tools="${XDG_CACHE_HOME:-$HOME/.cache}/ownbench-tests/javascript"
[ -d "$tools" ] && exit
rm -rf "$tools.partial"
mkdir -p "$tools.partial/debs"
cd "$tools.partial"

apt-get install --simulate --no-install-recommends -o Dir::State::status=/dev/null jest mocha node-typescript |
  awk '$1 == "Inst" && $2 ~ /^(jest|mocha|node-.*)$/ { print $2 }' |
  (cd debs && xargs apt-get download -qq -o APT::Sandbox::User="$(id -un)")
for deb in debs/*.deb; do dpkg-deb --extract "$deb" debian; done
rm -r debs
# Under this name the packages find each other, with any Node.
mv debian/usr/share/nodejs debian/usr/share/node_modules
ln -s node_modules debian/usr/share/nodejs
# Debian's Jest asks for a setting that only Debian's Node has.
sed -i "s/process.config.variables.node_relative_path/'share\/nodejs'/" \
  debian/usr/share/nodejs/jest-{config,resolve}/build/*.js

for package in pnpm=10 yarn=1 yarn=4; do
  micromamba create --quiet --yes --no-deps --prefix "$PWD/${package/=/-}" --channel conda-forge "$package"
done
mv "$tools.partial" "$tools"
