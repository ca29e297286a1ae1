"""The training data and the loss of each of matching's networks."""
