"""The small network that segments a picture: the prior that ships, and its tuning to one texture."""
