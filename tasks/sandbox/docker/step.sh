# Runs the build step $1 with the settings in this script's folder, and fails if the step stores a credential.
set -e
here=$(dirname "$0")

cat /etc/ssl/certs/ca-certificates.crt >>"$here/bundle.pem" 2>/dev/null || true
# Link the settings, so that the files stay in memory and out of the layer. Keep any that the image already has.
linked=
for file in $(find "$here" -path "$here/home/*" -type f); do
  place="$HOME/${file#"$here/home/"}"
  [ -e "$place" ] || { mkdir -p "$(dirname "$place")" && ln -s "$file" "$place" && linked="$linked $place"; }
done

# File times are coarse, so wait until anything that the step writes will be newer than this script.
[ ! -s "$here/secrets" ] || sleep 0.02
(. "$here/variables.sh" && exec /bin/sh -c "$1")
rm -f $linked

if [ -s "$here/secrets" ]; then
  kept=$(find / -xdev -type f -newer "$0" -exec grep -lFf "$here/secrets" {} + | head -n 1)
  if [ -n "$kept" ]; then
    echo "$kept" && cat "$here/refusal" && exit 1
  fi
fi
