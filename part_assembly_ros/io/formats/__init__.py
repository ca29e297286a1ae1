"""One reader for each file format. Each gives the file's nodes as they stand, or raises ValueError with the cause."""
