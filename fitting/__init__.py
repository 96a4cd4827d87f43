"""The commands that make what texeltorch ships, the prior and the scorer, from drawn scenes alone."""
