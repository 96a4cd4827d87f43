"""From a picture to scored, disjoint candidates, and a verdict on them."""
