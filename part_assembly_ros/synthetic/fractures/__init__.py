"""Solids broken along warped Voronoi cells, and what a scanner makes of the pieces."""
