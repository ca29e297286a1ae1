"""A reference that is a CAD assembly: each observed part is recognised, and given a slot."""
