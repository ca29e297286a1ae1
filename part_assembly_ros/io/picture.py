"""Pictures of a plan: before and after, or an animation of its steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from PIL import Image
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..geometry.rigid import carrying, inverse, moved
from ..geometry.surface import Surface
from ..plan import PartPlan, Plan
from .colours import colour_of
from .match_chart import MatchChart

KINDS = (".png", ".jpg", ".jpeg", ".pdf", ".gif")
VIEW = Rotation.from_euler("zx", [-30, -60], degrees=True).as_matrix()
LIGHT = np.array([-0.36, 0.48, 0.8])  # in the view's frame
CARRY_FRAMES, APPROACH_FRAMES, MOST_PATH_FRAMES = 6, 3, 14
TRACE_STEPS = 4  # lines for each move of a path
FRAME_MILLISECONDS, PAUSE_MILLISECONDS = 70, 1500
WIDTH, HEIGHT = 11.0, 4.6  # inches, of before and after
GREY = (0.7, 0.7, 0.7)


@dataclass(frozen=True, eq=False)
class Splats:
    """A cloud that is drawn as shaded discs."""

    points: np.ndarray
    normals: np.ndarray
    spacing: float
    colour: tuple[float, float, float]

    @classmethod
    def of(cls, points: np.ndarray, colour: tuple[float, float, float]) -> Splats:
        surface = Surface(points)
        return cls(surface.points, surface.normals, surface.spacing, colour)

    def moved(self, motion: np.ndarray) -> Splats:
        return Splats(moved(motion, self.points), self.normals @ motion[:3, :3].T, self.spacing, self.colour)


def check_picture(path: Path, kinds: Sequence[str] = KINDS) -> None:
    if path.suffix.lower() not in kinds:
        raise InputError(f"{path}: a picture can be {', '.join(kinds)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")


def write_picture(path: Path, plan: Plan, names: Mapping[int, str] | None = None) -> None:
    """A .gif shows each step in its order. Any other kind shows the parts as seen and assembled, and any joins."""
    check_picture(path)
    seen = {
        label: Splats.of(moved(part.observed, part.points), colour_of(index) if part.placed else GREY)
        for index, (label, part) in enumerate(plan.parts.items())
    }
    if path.suffix.lower() == ".gif":
        _write_animation(path, plan, seen)
        return
    chart = MatchChart.of(plan) if plan.matches else None
    width, height = chart.size if chart else (WIDTH, 0.0)
    figure = Figure((max(width, WIDTH), HEIGHT + height), dpi=100)
    rows = figure.add_gridspec(2, height_ratios=(HEIGHT, height))
    _draw_before_and_after(figure.add_subfigure(rows[0]), plan, seen)
    if chart:
        for label, axes in chart.draw(figure.add_subfigure(rows[1]), names or {}).items():
            draw(axes, [seen[label].moved(plan.parts[label].motion)])
    figure.savefig(path)


def _draw_before_and_after(figure: SubFigure, plan: Plan, seen: dict[int, Splats]) -> None:
    after = [seen[label].moved(plan.parts[label].motion) for label in plan.order]
    title = f"{len(plan.order)} of {len(plan.parts)} placed by {plan.method}"
    draw(figure.add_axes((0.01, 0.02, 0.56, 0.88), title="as seen"), list(seen.values()))
    traces = {label: _trace(plan.parts[label]) for label in plan.order}
    axes = figure.add_axes((0.6, 0.02, 0.39, 0.88), title=title)
    draw(axes, after, np.vstack([*(cloud.points for cloud in after), *traces.values()]) if after else None)
    for step, (label, trace) in enumerate(traces.items(), 1):
        if len(trace):
            x, y = (trace @ VIEW.T)[:, :2].T
            axes.plot(x, y, color=0.6 * np.array(seen[label].colour), linewidth=1)
            axes.text(x[0], y[0], str(step), fontsize=8, ha="center", va="bottom")


def _trace(part: PartPlan) -> np.ndarray:
    """The line along which the part's highest point goes in; on a screw, a helix."""
    highest = moved(part.target, part.points)[:, 2].argmax()
    return moved(part.along_path(TRACE_STEPS), part.points[highest, None])[:, 0]


def write_sheet(path: Path, objects: Sequence[tuple[str, Sequence[np.ndarray]]], columns: int = 6) -> None:
    """A contact sheet: for each object, its title and its parts' points."""
    columns = min(columns, len(objects))
    rows = -(-len(objects) // columns)
    figure = Figure((2.6 * columns, 2.8 * rows), dpi=80)
    for index, (title, clouds) in enumerate(objects):
        axes = figure.add_axes(
            (index % columns / columns, 1 - (index // columns + 0.98) / rows, 0.96 / columns, 0.85 / rows)
        )
        axes.set_title(title, fontsize=9, parse_math=False)
        draw(axes, [Splats.of(Surface(cloud).sample(1000), colour_of(i)) for i, cloud in enumerate(clouds)])
    figure.savefig(path)


def draw(axes: Axes, clouds: Sequence[Splats], frame: np.ndarray | None = None) -> None:
    """`frame` are the points that must fit the axes; by default, those drawn."""
    axes.set_axis_off()
    if not clouds:
        return
    points, counts = np.vstack([cloud.points for cloud in clouds]) @ VIEW.T, [len(cloud.points) for cloud in clouds]
    shade = 0.55 + 0.45 * np.abs(np.vstack([cloud.normals for cloud in clouds]) @ VIEW.T @ LIGHT)
    colours = np.repeat([cloud.colour for cloud in clouds], counts, 0) * shade.clip(0, 1)[:, None]
    outline = points[:, :2] if frame is None else (frame @ VIEW.T)[:, :2]
    room = np.array(axes.bbox.size) * 72 / axes.figure.dpi
    scale = 0.94 * (room / (np.ptp(outline, axis=0) + 1e-9)).min()
    low = (outline.min(0) + outline.max(0) - room / scale) / 2
    order, sizes = np.argsort(points[:, 2]), np.repeat([2.6 * cloud.spacing * scale for cloud in clouds], counts)
    x, y = points[order, :2].T
    axes.scatter(x, y, s=sizes[order].clip(1, 14) ** 2, c=colours[order], linewidths=0, rasterized=True)
    axes.set(xlim=(low[0], low[0] + room[0] / scale), ylim=(low[1], low[1] + room[1] / scale))


def _write_animation(path: Path, plan: Plan, seen: dict[int, Splats]) -> None:
    stages = list(_stages(plan))
    frame = np.vstack([moved(motions[label], cloud.points[:40]) for motions in stages for label, cloud in seen.items()])
    canvas = FigureCanvasAgg(Figure((7.2, 4.2), dpi=100))
    axes, images = canvas.figure.add_axes((0, 0, 1, 1)), []
    for motions in stages:
        axes.clear()
        draw(axes, [cloud.moved(motions[label]) for label, cloud in seen.items()], frame)
        canvas.draw()
        images.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    palette = images[len(images) // 2].quantize(96)
    images = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
    times = [PAUSE_MILLISECONDS if i in (0, len(images) - 1) else FRAME_MILLISECONDS for i in range(len(images))]
    images[0].save(path, "GIF", save_all=True, append_images=images[1:], duration=times, loop=0)


def _stages(plan: Plan) -> Iterator[dict[int, np.ndarray]]:
    """Every part's motion in each frame: one at a time is lifted over to where its path begins, and follows it."""
    motions = {label: np.eye(4) for label in plan.parts}
    yield motions
    for part in (plan.parts[label] for label in plan.order):
        start = moved(part.observed, part.box.centre[None])[0]
        carry = moved(part.approach_pose @ inverse(part.observed), start[None])[0] - start
        rotation = Rotation.from_matrix(part.approach_pose[:3, :3] @ part.observed[:3, :3].T).as_rotvec()
        for share in np.linspace(0, 1, CARRY_FRAMES + 1)[1:]:
            lift = [0, 0, 0.2 * np.linalg.norm(carry) * np.sin(np.pi * share)]
            motion = carrying(Rotation.from_rotvec(share * rotation).as_matrix(), start, start + share * carry + lift)
            yield motions | {part.label: motion}
        poses = part.along_path(APPROACH_FRAMES)[1:] if len(part.path) else part.target[None]
        for row in np.linspace(0, len(poses) - 1, min(len(poses), MOST_PATH_FRAMES)).round().astype(int):
            motions = motions | {part.label: poses[row] @ inverse(part.observed)}
            yield motions
