"""Figures, panels and legends. Matplotlib is imported only when a plot is drawn."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Ax
else:
    Ax = type("Axes", (), {"__module__": "matplotlib.axes"})  # Lets signatures be evaluated without the import.

Panels: TypeAlias = Ax | Sequence[Ax] | np.ndarray
_MARGIN = 1.2  # Inches beside the panels, for a key. A wider legend widens the figure.


def panels(n: int, ax: Panels | None, size: tuple[float, float], n_columns: int | None = None) -> np.ndarray:
    """The caller's axes, or a new grid of `n` panels of the given size in inches."""
    if ax is not None:
        given = np.ravel(np.array(ax, dtype=object))
        if len(given) < n:
            raise ValueError(f"This plot has {n} panels, but `ax` holds {len(given)}. Pass more axes, or plot less.")
        return given[:n]
    import matplotlib.pyplot as plt

    n_columns = n_columns or (n if n <= 4 else int(np.ceil(np.sqrt(1.3 * n))))
    n_rows = -(-n // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns + _MARGIN, size[1] * n_rows), layout="constrained")
    return np.array([figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n)], dtype=object)


def single(ax: Panels | None, size: tuple[float, float]) -> Ax:
    return panels(1, ax, size)[0]


def returned(axes: np.ndarray) -> Panels:
    return axes[0] if len(axes) == 1 else axes


def text(name: Any) -> str:
    """A user's name as plain text: Matplotlib would read dollar signs as mathematics."""
    return str(name).replace("$", r"\$")


def texts(names: Any) -> list[str]:
    return [text(name) for name in names]


def legend(axes: Sequence[Ax] | np.ndarray, colors: Mapping[str, str], *, own_figure: bool) -> None:
    """Colour keys to the right of the panels."""
    from matplotlib.patches import Patch

    handles = [Patch(color=color) for color in colors.values()]
    style = {"frameon": False, "ncols": -(-len(colors) // 18) or 1, "handlelength": 1, "fontsize": 9}
    if own_figure:
        figure: Any = axes[0].figure
        pixels = figure.legend(handles, texts(colors), loc="outside right center", **style).get_window_extent().width
        figure.set_figwidth(figure.get_figwidth() + max(pixels / figure.dpi - _MARGIN, 0))
    else:
        axes[-1].legend(handles, texts(colors), loc="center left", bbox_to_anchor=(1, 0.5), **style)


def despine(ax: Ax) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def note(ax: Ax, message: str) -> Ax:
    """An empty result, said in words."""
    ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax
