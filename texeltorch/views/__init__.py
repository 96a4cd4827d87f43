"""Pictures at other magnifications, in windows and in tiles. None of this is in the papers."""
