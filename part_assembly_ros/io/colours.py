"""One colour for each part, the same in pictures, clouds and markers."""

from colorsys import hsv_to_rgb


def colour_of(index: int) -> tuple[float, float, float]:
    """Hues a golden angle apart, so that neighbours in the list never look alike."""
    return hsv_to_rgb((0.58 + 0.381966 * index) % 1, (0.7, 0.5, 0.85)[index // 3 % 3], (0.9, 0.75)[index // 2 % 2])
