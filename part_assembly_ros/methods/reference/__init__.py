"""A known product: its parts are recognised in a CAD assembly, or located in one shape of the whole."""
