"""Makes a method's proposal buildable: in contact, apart, on the work surface, and in order."""
