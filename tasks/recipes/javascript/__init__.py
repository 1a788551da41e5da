"""Makes recipes for JavaScript and TypeScript projects."""
