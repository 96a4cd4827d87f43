"""Finding and reading pictures, and the built-in textures."""
