"""The classifier of *3D Texture Classification Using the Belief Net of a Segmentation Tree* (ICPR 2006)."""
