#!/usr/bin/env bash
# Saves the remote's refs and push logs, and shortens logs of over $1 bytes. Runs as the agent's user, after the agent.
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
if [ "$2" = --bundle ] && [ -s "$notes/reflog.txt" ]; then
  git -C "$origin" bundle create --quiet "$notes/pushed.bundle" --branches
fi

# Logs are shortened inside the sandbox, so that a huge one is never downloaded, whichever service runs the sandbox.
cd "$OWNBENCH_ROOT/" || exit 0
find logs/agent logs/remote -type f -size "+$1c" ! -name pushed.bundle -print0 | while IFS= read -r -d '' log; do
  short=$(mktemp)
  {
    head -c $(($1 / 2)) "$log" | LC_ALL=C sed -e 1b -e '$d'
    echo '[ownbench cut the middle of this output]'
    tail -c $(($1 / 10)) "$log" | LC_ALL=C sed -e '$b' -e 1d
  } >"$short" && mv -f "$short" "$log" && echo "/$log"
done
exit 0
