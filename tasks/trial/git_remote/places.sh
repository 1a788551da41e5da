# Defines the paths that the other scripts in this folder share.
repository="$OWNBENCH_ROOT/repo"
origin="$HOME/origin.git"
notes="$OWNBENCH_ROOT/logs/remote"
trace="$HOME/.git-trace"
