"""The recipe for a Go project."""

from ownbench.tasks.recipes.other import Other


class Go(Other):
    name = "go"
    manifests: tuple[str, ...] = ("go.mod",)
    has_workspaces = False
