"""The two commands: the only package that knows Hydra."""
