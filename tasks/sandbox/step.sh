# Runs the build step $1 with the settings that lie beside this script, and fails it if it stores a credential.
set -e
here=$(dirname "$0")

# Calls $1 with each file of settings, and the place where installers look for it.
for_each_file() {
  for file in $(cd "$here" && find . -mindepth 2 -type f); do
    case $file in
      ./home/*) "$1" "$here/$file" "$HOME/${file#./home/}" ;;
      ./top/*) "$1" "$here/$file" "/${file#./top/}" ;;
    esac
  done
}
link() { [ -e "$2" ] || { mkdir -p "$(dirname "$2")" && ln -s "$1" "$2"; }; }
unlink() { [ "$(readlink "$2")" != "$1" ] || rm "$2"; }

cat /etc/ssl/certs/ca-certificates.crt >>"$here/bundle.pem" 2>/dev/null || true
for_each_file link
# File times are coarse, and what the step writes must be newer than this script.
sleep 0.02
(. "$here/variables.sh" && exec /bin/sh -c "$1")
for_each_file unlink

if [ -s "$here/secrets" ]; then
  kept=$(find / -xdev -type f -newer "$0" -exec grep -lFf "$here/secrets" {} + | head -n 1)
  if [ -n "$kept" ]; then
    echo "$kept" && cat "$here/refusal" && exit 1
  fi
fi
