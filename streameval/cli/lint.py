"""streameval lint"""

import dataclasses
import json
from pathlib import Path

from streameval.cli.flags import AsJson
from streameval.traces.wording import printable


def run(scoring: Path, /, *, as_json: AsJson = False) -> int | None:
    """Check a scoring file. Exit status 1 if it breaks a rule.

    Args:
        scoring: The scoring file, in YAML.
        as_json: Print the findings as a JSON list.
    """
    from streameval.analysis.ranking.api import lint

    findings = lint(scoring)
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json:
        print(json.dumps([dataclasses.asdict(finding) for finding in findings], indent=2))
    else:
        for finding in findings:
            print(printable(f"{scoring}:{finding}"))
        print(printable(f"{scoring}: {f'{errors} error(s)' if errors else 'ok'}"))
    return 1 if errors else None
