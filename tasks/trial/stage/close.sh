#!/usr/bin/env bash
# After the agent has ended, as its user: keeps what the remote saw.
# The agent may have broken any of this, so nothing here may fail the trial.
here=$(dirname "$0")
. "$here/places.sh"
export GIT_CONFIG_GLOBAL=/dev/null

if [ -f "$trace" ]; then
  grep '"event":"cmd_name".*"name":"push"' "$trace" | grep -o '"sid":"[^"]*' | grep -F -f - "$trace" |
    grep -E '^\{"event":"(start|def_repo|cmd_name|child_start|error|exit|signal|hung)"' >"$notes/pushes.jsonl"
fi
git -C "$origin" for-each-ref --format='%(objectname) %(refname)' >"$notes/refs.txt"
(cd "$origin" && grep -rs '' logs) >"$notes/reflog.txt"
if [ "$1" = --bundle ] && [ -s "$notes/reflog.txt" ]; then
  git -C "$origin" bundle create --quiet "$notes/pushed.bundle" --branches
fi
exit 0
