"""Machine elements as solids, in millimetres. Each stands on the z-axis, between the heights `low` and `high`."""

from __future__ import annotations

import numpy as np
from manifold3d import CrossSection, Manifold

SIDES = 48  # of a circle
THREAD_SIDES = 24  # of a thread's section, and its layers in one turn
THREAD_DEPTH = 0.55  # of the pitch, from crest to root
# The pitch of each ISO coarse thread, by its diameter.
COARSE_PITCH = {6: 1.0, 8: 1.25, 10: 1.5, 12: 1.75, 16: 2.0}


def block(length: float, width: float, low: float, high: float) -> Manifold:
    return Manifold.cube((length, width, high - low)).translate((-length / 2, -width / 2, low))


def rod(diameter: float, low: float, high: float, sides: int = SIDES) -> Manifold:
    """`diameter` is across the corners."""
    return Manifold.cylinder(high - low, diameter / 2, diameter / 2, sides).translate((0, 0, low))


def thread(diameter: float, pitch: float, low: float, high: float) -> Manifold:
    """A rod with a round thread, left-handed if the pitch is negative. All are in phase at z = 0."""
    if pitch < 0:  # twisted the other way, each layer's triangles would lie across the thread and serrate it
        return thread(diameter, -pitch, low, high).mirror((0, 1, 0))
    offset, layer = THREAD_DEPTH * pitch / 2, pitch / THREAD_SIDES
    first, last = int(np.floor(low / layer)) - 1, int(np.ceil(high / layer)) + 1
    section = CrossSection.circle(diameter / 2 - offset, THREAD_SIDES).translate((offset, 0))
    height = (last - first) * layer
    twisted = Manifold.extrude(section, height, last - first - 1, 360 * height / pitch)
    in_phase = twisted.rotate((0, 0, 360 * first * layer / pitch)).translate((0, 0, first * layer))
    return in_phase ^ block(2 * diameter, 2 * diameter, low, high)


def shank(diameter: float, pitch: float, low: float, high: float) -> Manifold:
    """Threaded, or plain if the pitch is 0, as most drawings show it."""
    return thread(diameter, pitch, low, high) if pitch else rod(diameter, low, high)


def hexagon(diameter: float, low: float, high: float) -> Manifold:
    """The head or the nut for a shank of this diameter."""
    return rod(1.85 * diameter, low, high, 6)


def bolt(diameter: float, pitch: float, low: float, high: float) -> Manifold:
    """The head sits on `high`."""
    return shank(diameter, pitch, low, high + 0.1) + hexagon(diameter, high, high + 0.65 * diameter)


def nut(diameter: float, pitch: float, play: float, high: float) -> Manifold:
    low = high - 0.8 * diameter
    return hexagon(diameter, low, high) - shank(diameter + 2 * play, pitch, low - 1, high + 1)


def gear(teeth: int, module: float, backlash: float, low: float, high: float) -> Manifold:
    """A spur gear with involute flanks at 20 degrees, and a tooth on the x-axis."""
    pitch_radius, pressure = teeth * module / 2, np.radians(20)
    base, root = pitch_radius * np.cos(pressure), pitch_radius - 1.25 * module
    radii = np.r_[root, np.linspace(max(base, root + 0.3 * module), pitch_radius + module, 5)]
    slopes = np.arccos(np.minimum(base / radii, 1))
    half = (np.pi * module / 2 - backlash) / (2 * pitch_radius) + np.tan(pressure) - pressure - np.tan(slopes) + slopes
    angles = np.r_[-half, half[::-1]] + 2 * np.pi * np.arange(teeth)[:, None] / teeth
    outline = (np.r_[radii, radii[::-1]] * np.exp(1j * angles)).ravel()
    return Manifold.extrude(CrossSection([np.c_[outline.real, outline.imag]]), high - low).translate((0, 0, low))
