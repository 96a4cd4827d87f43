"""Finding what repeats, unaided or with help, and teaching it to the network and the scorer."""
