"""Generated mechanical assemblies at their real size: plates, pegs, bolts, nuts, gears and housings."""
