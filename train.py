"""Learn a model from pictures. An installed wheel has the same command as `texeltorch-train`."""

from texeltorch.cli.main import train

if __name__ == "__main__":
    train()
