#!/usr/bin/env bash
# Runs the author's command on the patched tree, and prints the end of what it wrote. $1 is its time in seconds.
cd /repo || exit
for patch in /author/hidden.patch /author/reference.patch; do
  [ ! -s "$patch" ] || git apply --whitespace=nowarn "$patch" || exit
done
# The patches may bring migrations that the sandbox's databases lack.
prepare=/opt/ownbench/project/prepare.sh
{
  timeout --signal=KILL "$1" bash -c "[ ! -f $prepare ] || bash $prepare; exec bash /author/command.sh" </dev/null &
  wait $!
  echo "[exit status $?]"
  # Any process that the command left running would hold the pipe open.
  kill -KILL -- "-$!" 2>/dev/null
} 2>&1 | tail --bytes=12000
