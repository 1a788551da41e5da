# Gives mini-swe-agent a Python of its own, down to the C library, so that it runs in any task's image and changes
# nothing for the programs that it starts there. This runs in the volume, and $0 is the program to write.
mkdir -p python/bin python/lib libraries
cp -L /usr/local/bin/python3.12 python/bin/
cp -a /usr/local/lib/python3.12 python/lib/
rm -rf python/lib/python3.12/site-packages
mv packages python/lib/python3.12/site-packages

# Wheels expect the system to have these. If two libraries share a name, the one in /usr/local is copied last and wins.
expected=(/usr/lib/*/lib{stdc++.so.6,{rt,util}.so.1,{dl,resolv}.so.2,pthread.so.0})
{ ldd /usr/local/bin/python3.12 /usr/local/lib/python3.12/lib-dynload/*.so "${expected[@]}" || true; } |
  grep -oE '/[^ ]+\.so[^ :]*' | grep -vF .cpython- | LC_ALL=C sort -u |
  while read -r library; do cp -Lf "$library" libraries/; done

python="$(echo "$PWD"/libraries/ld-linux*) --library-path $PWD/libraries $PWD/python/bin/python3.12 -I"
cat >"$0" <<END
#!/bin/sh
export LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_MODE=PRODUCTION
# The volume is read-only later, so this is the one chance to compile what it imports.
[ "\$1" = --warm-up ] && MSWEA_SILENT_STARTUP=1 exec $python -c '
import litellm, openai.resources, minisweagent.agents.interactive, minisweagent.models.litellm_model
import minisweagent.run.mini
print(minisweagent.__version__)'
exec $python -c 'from minisweagent.run.mini import app; app()' "\$@"
END
chmod 755 "$0"
