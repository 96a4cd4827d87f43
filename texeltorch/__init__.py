"""texeltorch."""
