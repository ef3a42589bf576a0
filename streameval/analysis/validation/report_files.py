"""The report's three files."""

from pathlib import Path
from typing import Any

from streameval.analysis import outputs, pages
from streameval.analysis.measuring import scoreboard
from streameval.analysis.measuring.catalogue import MEASURES
from streameval.analysis.study import Study
from streameval.analysis.validation import charts, validity
from streameval.analysis.validation.strips import HEIGHT
from streameval.analysis.validation.timelines import Timelines
from streameval.replay.ledger_file import write_ledger

FILES = ("report.html", "report.json", "ledger.csv")


def write_report(report: dict[str, Any], study: Study, out: Path, max_pictures: int) -> None:
    timelines = Timelines(study, report, max_pictures)
    blocks = report["models"].items()
    measured = report["measures"]["models"].items() if "measures" in report else ()
    page = pages.render(
        "templates/report.html.j2",
        report=report,
        timelines=timelines,
        plot_height=HEIGHT,
        scope=validity.scope,
        settings_text=outputs.json_text(report["settings"]),
        delay_charts={name: charts.delay_chart(study, name, block) for name, block in blocks},
        cost_charts={name: charts.cost_chart(name, block) for name, block in blocks},
        curve_charts={name: charts.curve_charts(name, block) for name, block in measured},
        catalogue=MEASURES,
        scoreboard=scoreboard,
    )
    html, json, csv = (out / name for name in FILES)
    outputs.save(json, outputs.json_text(report))
    ledger = study.engine.ledger(between=study.between)
    write_ledger((row for row in ledger if row.model in report["models"]), csv)
    outputs.save(html, page)
