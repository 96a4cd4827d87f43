"""Finding out what repeats in a picture (ICCV 2007, section 3)."""
