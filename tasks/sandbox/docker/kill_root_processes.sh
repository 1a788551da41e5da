# Kills every process except this script, the container's first two (init and `cat`), and ownbench's helpers.
# The helpers, which are the relay and the disk watcher, have the container's random marker $1 in their environment.
for pid in $(ls /proc | grep -x '[0-9]*' | sort -n | tail -n +3); do
  [ "$pid" = $$ ] || grep -qsF "$1" "/proc/$pid/environ" || kill -KILL "$pid"
done
