"""Keeps a plan while the robot works: which part is where, what is done, and when to plan again."""
