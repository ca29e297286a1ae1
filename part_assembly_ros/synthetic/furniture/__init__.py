"""Furniture with known answers, made of bars and boards. z is up, x is across, and the back is towards +y."""
