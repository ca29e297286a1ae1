"""An animation of the cell. Its rays are cast on the CPU, so it needs no screen and no OpenGL."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from ..io.colours import colour_of
from ..synthetic.sensor import DepthCamera
from .cell import Cell

SECONDS, PLAYBACK_MS, LAST_MS = 1.0, 90, 2500  # of the simulation between two frames, and how long one is shown
SUPERSAMPLED, WIDTH = 840, 560  # pixels
STAGE = np.array([[0.3, -0.2, 0], [0.62, 0.2, 0.2]])
LIGHT = np.array([0.55, -0.25, 0.8])
TABLE_COLOUR, ARM_COLOUR = (0.8, 0.76, 0.68), (0.98, 0.98, 1.0)


class Film:
    """It watches the cell from now on, and draws when it is written."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.states, self.due = cell, list[np.ndarray](), 0.0
        cell.watch = self.watch
        self.watch()

    def watch(self) -> None:
        if self.cell.data.time >= self.due:
            self.states.append(np.array(self.cell.data.qpos))
            self.due = self.cell.data.time + SECONDS

    def write(self, path: Path) -> None:
        camera, frames = DepthCamera.framing(STAGE, 62, 70, SUPERSAMPLED), []
        colours = np.array([TABLE_COLOUR, *map(colour_of, range(len(self.cell.parts))), ARM_COLOUR])
        for state in [*self.states, self.cell.data.qpos]:
            _, normals, labels = camera.cast(self.cell.triangles(state))
            shades = 0.62 + 0.38 * normals @ LIGHT * np.where(np.einsum("hwi,hwi->hw", normals, camera.rays) < 0, 1, -1)
            pixels = 255 * shades.clip(0, 1)[..., None] * colours[np.where(labels < len(colours), labels, 0)]
            frames.append(Image.fromarray(pixels.astype(np.uint8)).resize((WIDTH, WIDTH * 9 // 16)))
        palette = Image.fromarray(np.vstack([np.array(one) for one in frames[:: 1 + len(frames) // 12]])).quantize(96)
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
        first.save(
            path, "GIF", save_all=True, append_images=rest, duration=[PLAYBACK_MS] * len(rest) + [LAST_MS], loop=0
        )
