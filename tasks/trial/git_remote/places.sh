repository="$OWNBENCH_ROOT/repo"
origin="$HOME/origin.git"
notes="$OWNBENCH_ROOT/logs/remote"
trace="$HOME/.git-trace"
