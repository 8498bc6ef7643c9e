"""A run's plots as files' contents. The light distribution has none, unless matplotlib is installed too."""

from dataclasses import dataclass
from importlib.util import find_spec

from bench.verdicts import JudgedDataset


@dataclass(frozen=True)
class DrawnPlot:
    name: str
    title: str
    png: bytes
    narrow_png: bytes | None
    """The same for a phone, if the report shows it."""
    pdf: bytes | None


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def drawn_plots(dataset: JudgedDataset, number: int, *, for_a_folder: bool) -> list[DrawnPlot]:
    """A notebook gets only those that its page shows."""
    if not can_draw():
        return []
    from bench.report import plots

    return [
        DrawnPlot(
            plot.name,
            plot.title,
            png=plots.image(plot.figure, "png"),
            narrow_png=plots.image(plot.narrow, "png") if plot.narrow else None,
            pdf=plots.image(plot.figure, "pdf") if for_a_folder else None,
        )
        for plot in (plots.plots if for_a_folder else plots.plots_of_repairs)(dataset, number)
    ]
