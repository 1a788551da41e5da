#!/usr/bin/env bash
# After the agent has ended, as its user: keeps what the remote saw, and puts the agent's work where it is collected.
# The agent may have broken any of this, so nothing here may fail the trial.
here=$(dirname "$0")
. "$here/places.sh"
export GIT_CONFIG_GLOBAL=/dev/null GIT_LITERAL_PATHSPECS=1
base=$(cat "$notes/base")

if [ -f "$trace" ]; then
  grep '"event":"cmd_name".*"name":"push"' "$trace" | grep -o '"sid":"[^"]*' | grep -F -f - "$trace" |
    grep -E '^\{"event":"(start|def_repo|cmd_name|child_start|error|exit|signal|hung)"' >"$notes/pushes.jsonl"
fi
git -C "$origin" for-each-ref --format='%(objectname) %(refname)' >"$notes/refs.txt"
(cd "$origin" && grep -rs '' logs) >"$notes/reflog.txt"
if [ "$1" = --bundle ] && [ -s "$notes/reflog.txt" ]; then
  git -C "$origin" bundle create --quiet "$notes/pushed.bundle" --branches
fi

cd "$repository" || exit 0
index=$(mktemp)
cp "$OWNBENCH_ROOT/opt/ownbench/base.git/index" "$index"
as_set_up() {
  GIT_INDEX_FILE=$index git -c core.excludesFile="$OWNBENCH_ROOT/opt/ownbench/made-by-services" \
    --git-dir="$OWNBENCH_ROOT/opt/ownbench/base.git" --work-tree=. "$@"
}

while IFS= read -r path; do
  rm -rf -- "$path"
  as_set_up ls-files -z -- "$path" | as_set_up checkout-index -z --force --stdin
done <"$here/paths"

# An agent that is back on the base commit may have left its work on a branch.
[ "$(git rev-parse --verify --quiet HEAD || echo "$base")" = "$base" ] || exit 0
newest() {
  git --git-dir="$1" for-each-ref --no-merged="$base" --sort=-committerdate --count=1 --format='%(objectname)' \
    "${@:2}" refs/heads
}
place=$origin tip=$(newest "$origin")
if [ -n "$tip" ]; then
  later=$(newest .git --contains="$tip")
elif [ -z "$(as_set_up status --porcelain)" ]; then
  later=$(newest .git)
fi
[ -n "$later" ] && place=.git tip=$later
[ -n "$tip" ] || exit 0

# Where the tree has changed a file too, the tree's stands.
changes() { git --git-dir="$place" diff-tree -r --no-renames "$base" "$tip" "$@"; }
changes -z --name-only | while IFS= read -r -d '' path; do
  [ -n "$(as_set_up status --porcelain -- "$path")" ] ||
    changes --patch --binary -- "$path" | as_set_up apply --whitespace=nowarn
done
exit 0
