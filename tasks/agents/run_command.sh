# Runs the command of a config with `harness = "command"`, and prints the end of its output.
export PATH="/opt/agent:/opt/agent/bin:$PATH"
started=$(mktemp)
# Output goes to files, since a process that the command leaves running would hold a pipe open.
bash /opt/ownbench/command/command.sh >/logs/agent/output.txt 2>&1 19>/logs/agent/trace.txt </dev/null
status=$?
tail -c 300 /logs/agent/output.txt
# If a program could not start, name on standard error any one file that the command wrote before that.
if [ $status = 126 ] || [ $status = 127 ]; then
  find . -name .git -prune -o -type f -user $UID -newer "$started" ! -name '*.pyc' -print -quit >&2 2>/dev/null
fi
exit $status
