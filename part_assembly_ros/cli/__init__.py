"""The part-assembly command."""
