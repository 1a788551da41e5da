# Runs the build step $1 with the settings that lie beside this script, and fails it if it stores a credential.
set -e
here=$(dirname "$0")

cat /etc/ssl/certs/ca-certificates.crt >>"$here/bundle.pem" 2>/dev/null || true
# Links, so that the files themselves stay in memory. Settings that the image has already are left as they are.
linked=
for file in $(find "$here" -path "$here/home/*" -type f); do
  place="$HOME/${file#"$here/home/"}"
  [ -e "$place" ] || { mkdir -p "$(dirname "$place")" && ln -s "$file" "$place" && linked="$linked $place"; }
done

# File times are coarse, and what the step writes must be newer than this script.
[ ! -s "$here/secrets" ] || sleep 0.02
(. "$here/variables.sh" && exec /bin/sh -c "$1")
rm -f $linked

if [ -s "$here/secrets" ]; then
  kept=$(find / -xdev -type f -newer "$0" -exec grep -lFf "$here/secrets" {} + | head -n 1)
  if [ -n "$kept" ]; then
    echo "$kept" && cat "$here/refusal" && exit 1
  fi
fi
