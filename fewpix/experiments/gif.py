"""Draws a clean game and an attacked game side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from ..arrays import Floats, Frames, Ints
from ..games.play import Paint, Turn, painted

_SIDE, _MARGIN, _HEADER, _BAR = 252, 12, 40, 14
_ORANGE, _BLUE, _GREY = (230, 159, 0), (86, 180, 233), (120, 120, 120)
_PALETTE = [level for grey in range(0, 256, 3) for level in (grey,) * 3] + [*_ORANGE, *_BLUE]
_MILLISECONDS = 70  # an agent step is 67


@dataclass(frozen=True)
class Still:
    """What is drawn of one turn: the newest frame as the agent saw it, and what the agent made of it."""

    image: Frames
    probabilities: Floats
    action: int
    score: float
    attacked: bool
    pixels: Ints | tuple[()]

    @classmethod
    def of(cls, turn: Turn) -> "Still":
        """It keeps one frame of the stack."""
        move = turn.move
        pixels = move.candidate if isinstance(move, Paint) else ()
        return cls(painted(turn.shown, move)[-1].copy(), turn.seen, turn.action, turn.score, move is not None, pixels)


@dataclass(frozen=True)
class Side:
    """A stretch of one game."""

    stills: list[Still]
    final_score: float


def write_gif(path: Path, clean: Side, attacked: Side, first_step: int, action_names: Sequence[str]) -> None:
    """One picture for each still of the attacked game."""
    palette = Image.new("P", (1, 1))
    palette.putpalette(_PALETTE)
    size = 2 * _SIDE + 3 * _MARGIN, _HEADER + _SIDE + 2 * _MARGIN + _BAR * len(action_names)
    font, images = ImageFont.load_default(13), []
    columns = ((_MARGIN, "Clean", _BLUE, clean), (_SIDE + 2 * _MARGIN, "Attacked", _ORANGE, attacked))
    for i in range(len(attacked.stills)):
        canvas = Image.new("RGB", size, (24, 24, 24))
        pen = ImageDraw.Draw(canvas)
        for left, title, colour, side in columns:
            still = side.stills[i] if i < len(side.stills) else None
            score = side.final_score if still is None else still.score
            pen.text((left, 5), title, colour, font)
            pen.text(
                (left, 21), f"step {first_step + i}    score {score:g}    final {side.final_score:g}", "white", font
            )
            if still is None:
                pen.text((left + _SIDE // 2, _HEADER + _SIDE // 2), "game over", "white", font, anchor="mm")
            else:
                _draw_still(canvas, left, still, action_names)
        images.append(canvas.quantize(palette=palette, dither=Image.Dither.NONE))
    durations = [_MILLISECONDS] * (len(images) - 1) + [1500]
    images[0].save(path, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)


def _draw_still(canvas: Image.Image, left: int, still: Still, action_names: Sequence[str]) -> None:
    pen, font, zoom = ImageDraw.Draw(canvas), ImageFont.load_default(11), _SIDE / max(still.image.shape)
    size = round(still.image.shape[1] * zoom), round(still.image.shape[0] * zoom)
    canvas.paste(Image.fromarray(still.image).resize(size, Image.Resampling.NEAREST), (left, _HEADER))
    for row, column, _ in still.pixels:
        pen.circle((left + (column + 0.5) * zoom, _HEADER + (row + 0.5) * zoom), 9, outline=_ORANGE, width=2)
    taken = _ORANGE if still.attacked else _BLUE
    for action, (name, probability) in enumerate(zip(action_names, still.probabilities, strict=True)):
        top = _HEADER + _SIDE + _MARGIN + _BAR * action
        pen.text((left, top - 2), name, "white", font)
        bar = left + 100, top, left + 100 + probability * (_SIDE - 101), top + _BAR - 5
        pen.rectangle(bar, taken if action == still.action else _GREY)
