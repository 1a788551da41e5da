#!/usr/bin/env bash
# Receives a push, with a time limit. The clock starts when the client first sends data, after its own hooks have run.
. "$(dirname "$0")/places.sh"
git receive-pack --stateless-rpc --advertise-refs "$@" || exit
IFS= read -r -N 4 length || exit 0
[ "$length" = 0000 ] && exit 0

timeout --signal=KILL 15 git receive-pack --stateless-rpc "$@" < <(printf %s "$length" && exec cat 2>/dev/null)
status=$?
if [ $status = 137 ]; then echo "{\"event\":\"hung\",\"sid\":\"$GIT_TRACE2_PARENT_SID\"}" >>"$trace"; fi
exit $status
