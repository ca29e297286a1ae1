"""`matching`: broken pieces by their cracks, and open patches by their rims. Lengths are in point spacings."""
