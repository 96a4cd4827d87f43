"""Apply or score a model. An installed wheel has the same command as `texeltorch-evaluate`."""

from texeltorch.cli.main import evaluate

if __name__ == "__main__":
    evaluate()
