"""A sweep's folder: `sweep.csv`, and a `report.html` that needs no other file."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from sedjax.inference.model import Model
from sedjax.io.manifest import output_folder
from sedjax.io.origins import Origin, data_set
from sedjax.report import sweep_figures
from sedjax.report.sweep_tables import NOTHING_PUBLISHED, Published, keep_name, snr_name
from sedjax.scenes.bank import Clips
from sedjax.sweep import SweepResult

REPORT, TABLE = "report.html", "sweep.csv"


def sweep_origin(clips: Path | Clips) -> Origin:
    return Origin("sweep", {"clips": data_set(clips)})


def write_sweep(
    path: Path,
    result: SweepResult,
    model: Model,
    clips: Clips,
    published: Published = NOTHING_PUBLISHED,
    origin: Origin | None = None,
) -> None:
    """`model` and `clips` are those that were swept. `origin` is that of their files, if any."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("sedjax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(keep=keep_name, snr=snr_name, png=_as_data_url)
    page = templates.get_template("sweep_page.html").render(
        result=result,
        model=model,
        clips=clips,
        clip_count=sum(map(len, clips.values())),
        published=published,
        precision_recall=sweep_figures.precision_recall(result),
        earliness=sweep_figures.f1_by_earliness(result, published),
        delay=sweep_figures.f1_by_delay(result),
        spectrograms=sweep_figures.earliness_spectrograms(
            result, model.in_class_order(clips), model.sample_rate
        ),
    )
    with output_folder(path, origin or sweep_origin(clips)) as folder:
        (folder / REPORT).write_text(page, "utf-8")
        result.write_csv(folder / TABLE)


def _as_data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
