# Waits until this container has written over $1 bytes, or over three quarters of the disk space that was free for it,
# and then prints that limit. With $2, it also waits until the container has grown by that many bytes from now.
# Not every storage driver has quotas. Walking the files is slow, so it is done only once free space has fallen enough.

free_bytes() { echo $(($(stat -f -c '%a * %S' /))); }

used_bytes() {
  {
    # The engine writes /etc/hostname as the container starts.
    find / \( -path /proc -o -path /sys -o -path /dev \) -prune -o -cnewer /etc/hostname -printf '%D:%i %b\n'
    # Files that are deleted but still open. Only a process's own user may look at them.
    stat -c '%u %g' /proc/[0-9]* | sort -u | while read -r user group; do
      setpriv --reuid="$user" --regid="$group" --clear-groups \
        find /proc/[0-9]*/fd -lname '* (deleted)' -exec stat -L -c '%d:%i %b' {} +
    done
  } 2>/dev/null | awk '!seen[$1]++ { blocks += $2 } END { printf "%.0f\n", blocks * 512 }'
}

# The container's other processes are paused, since a writer slows the walk and would fill the disk meanwhile.
measure() {
  kill -s STOP -- -1
  at_most=$(used_bytes)
  kill -s CONT -- -1
}

# at_most is an upper bound on the bytes written. It starts at what a fast writer could have written by now.
at_most=2000000000 floor=0 free=$(free_bytes)
if [ -n "$2" ]; then
  measure
  floor=$((at_most + $2))
fi
while :; do
  before=$free free=$(free_bytes)
  at_most=$((at_most + (before > free ? before - free : 0)))
  limit=$((3 * free < $1 ? 3 * free : $1))
  if [ $at_most -gt $limit ] && [ $at_most -gt $floor ]; then
    measure
    if [ "$at_most" -gt $limit ] && [ "$at_most" -gt $floor ]; then echo $limit && exit; fi
  fi
  sleep 1
done
