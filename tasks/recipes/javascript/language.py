"""The recipe for a JavaScript and TypeScript project."""

from ownbench.tasks.recipes.other import Other


class JavaScript(Other):
    name = "javascript"
    manifests: tuple[str, ...] = ("package.json",)
    has_workspaces = True
