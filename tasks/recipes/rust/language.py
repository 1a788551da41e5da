"""The recipe for a Rust project."""

from ownbench.tasks.recipes.other import Other


class Rust(Other):
    name = "rust"
    manifests: tuple[str, ...] = ("Cargo.toml",)
    has_workspaces = True
