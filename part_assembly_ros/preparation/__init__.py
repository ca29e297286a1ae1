"""From what a camera and a segmenter give to parts that a method can trust."""
