"""A small network, taught by the texels found so far, that segments this one texture better."""
