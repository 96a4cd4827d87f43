"""Finding what repeats, unaided or with help, and training the network and the scorer on it."""
