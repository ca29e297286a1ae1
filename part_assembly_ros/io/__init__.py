"""Files in; files and pictures out."""
