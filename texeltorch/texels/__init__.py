"""The texel model of *Extracting Texels in 2.1D Natural Textures* (ICCV 2007)."""
