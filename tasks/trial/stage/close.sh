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
as_set_up() { GIT_INDEX_FILE=$index git --git-dir="$OWNBENCH_ROOT/opt/ownbench/base.git" --work-tree=. "$@"; }

while IFS= read -r path; do
  rm -rf -- "$path"
  as_set_up ls-files -z -- "$path" | as_set_up checkout-index -z --force --stdin
done <"$here/paths"

# With no file changed here, the work is the newest branch that is not checked out, and a pushed one comes first.
if as_set_up diff --quiet HEAD; then
  for place in "$origin" .git; do
    tip=$(git --git-dir="$place" for-each-ref --no-merged="$base" --sort=-committerdate --count=1 \
      --format='%(objectname)' refs/heads)
    [ -z "$tip" ] && continue
    git merge-base --is-ancestor "$tip" HEAD ||
      git --git-dir="$place" diff-tree --patch --binary --no-renames "$base" "$tip" |
      as_set_up apply --whitespace=nowarn
    break
  done
fi
exit 0
