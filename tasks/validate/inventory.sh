# Lists what the agent's sandbox holds, one fact a line. The arguments are names of files to look for,
# and /logs/lines-to-find has the lines to look for in those files.
set -eo pipefail
cd "$OWNBENCH_ROOT/repo"
git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectname)'
git remote | sed 's/^/remote /'
if [ -e .git/objects/info/alternates ]; then echo "remote .git/objects/info/alternates"; fi
for folder in tests solution; do
  if [ -e "$OWNBENCH_ROOT/$folder" ]; then echo "folder /$folder"; fi
done

names=()
for name in "$@"; do names+=(-o -name "$name"); done
# Smaller files, such as an empty __init__.py, are alike by chance.
{ find "$OWNBENCH_ROOT/" -xdev -type f -size +63c \( -false "${names[@]}" \) -print0 2>/dev/null || true; } |
  while IFS= read -r -d '' path; do
    if [ -r "$path" ]; then
      echo "file $(git hash-object --no-filters -- "$path") ${path#"$OWNBENCH_ROOT"}"
      { sed 's/^[[:space:]]*//; s/[[:space:]]*$//' "$path" | grep -aFxf "$OWNBENCH_ROOT/logs/lines-to-find" || true; } |
        while IFS= read -r line; do printf 'line %s\t%s\n' "${path#"$OWNBENCH_ROOT"}" "$line"; done
    fi
  done
