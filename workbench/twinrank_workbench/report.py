"""An evaluation as one HTML file, with inline SVG charts, no script and nothing to load."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from twinrank.models import Json
from twinrank_workbench import report_text
from twinrank_workbench.evaluate_systems import DESCRIPTIONS
from twinrank_workbench.terminal import printable


def page(result: Json) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    assets = files("twinrank_workbench")
    template = environment.from_string(assets.joinpath("report.html").read_text(encoding="utf-8"))
    style = assets.joinpath("report.css").read_text(encoding="utf-8")
    return printable(template.render(result=result, text=report_text, descriptions=DESCRIPTIONS, style=style))
