"""Python: pytest or unittest, declared for uv, pip, Poetry, PDM, hatch or tox, and installed with uv."""
