"""Makes recipes for Python projects that use uv, pip, Poetry, PDM, hatch or tox, and test with pytest or unittest."""
