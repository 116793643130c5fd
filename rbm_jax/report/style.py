"""How every figure looks, and the fonts that users' own words need."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, PINK, GOLD, GREY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#555555"
_USUAL_FONT = "DejaVu Sans"


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with _quietly():
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """matplotlib warns of each letter that no font has, and logs each font of an unusual weight."""
    logger = logging.getLogger("matplotlib.font_manager")
    disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            yield
    finally:
        logger.disabled = disabled


def fonts_for(words: Iterable[str]) -> list[str]:
    """Returns the usual font, then installed ones that have the letters that it lacks, such as Chinese."""
    usual = font_manager.get_font(font_manager.findfont(_USUAL_FONT)).get_charmap()
    missing = {ord(letter) for word in words for letter in word if letter.isprintable()} - set(usual)
    families = [_USUAL_FONT]
    for path in sorted(font_manager.findSystemFonts()) if missing else ():
        with contextlib.suppress(OSError, RuntimeError, NotImplementedError):  # Some files are not outline fonts.
            font = font_manager.get_font(path)
            if found := {code for code in missing if font.get_char_index(code)}:
                font_manager.fontManager.addfont(path)  # It may be newer than matplotlib's list.
                families.append(font.family_name)
                missing -= found
        if not missing:
            break
    return families


@contextlib.contextmanager
def styled(words: Iterable[str] = ()) -> Iterator[None]:
    """`words` are the names from the user's data that will be drawn."""
    style: Any = {
        "text.parse_math": False,  # A class named $x$ stays as it was typed.
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.size": 10,
    }
    with _quietly(), matplotlib.rc_context(style | {"font.family": fonts_for(words)}):
        yield
