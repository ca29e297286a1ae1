"""A known product: its parts are recognised in a CAD assembly, or seated in one shape of the whole."""
