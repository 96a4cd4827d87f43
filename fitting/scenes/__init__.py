"""Random scenes of random things, with exact labels.

The numbers in this package are the ranges of what is drawn. None of them is used on a user's picture.
"""
