"""Makes recipes for Rust crates and Cargo workspaces."""
