"""Validate scored QTI results against 1EdTech's schemas: `python -m benchmarks.qti --data DIR`.

Each sample file is tested as every QTI version for which it is valid: once with a final score for
every item, and once with every item held. So is a generated file with an item for each combination
of cardinality, base type and status that the version's schema allows.
"""

import re
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from lxml import etree

from benchmarks import datasets
from corater import Outcome, Status
from corater.tables import Columns, open_table, write_outcomes

_FINAL_SCORES = frozendict({Status.SCORED: 0.5, Status.NEEDS_REVIEW: None})


def _list_attribute_options(schema_path: Path, type_name: str, *names: str) -> list[list[str]]:
    """List each permitted `name="value"` of each attribute in `names`, and "" if it is optional."""
    options = []
    for name in names:
        path = f"/*/*[starts-with(@name, '{type_name}')]//*[@name='{name}']"
        for attribute in etree.parse(schema_path).xpath(path):
            values = [f'{name}="{value}"' for value in attribute.xpath(".//@value")]
            options.append(values if attribute.get("use") == "required" else ["", *values])
    return options


def _generate_results(schema_path: Path) -> str:
    """Return results with an item for each combination of the schema's enumerated attributes."""
    response_attributes = "cardinality", "baseType", "scoreStatus", "answeredStatus"
    combinations = product(
        ("0", "1"),
        *_list_attribute_options(schema_path, "ItemResult", "sessionStatus"),
        *_list_attribute_options(schema_path, "ResponseVariable", *response_attributes),
    )
    items = "".join(
        f'<itemResult identifier="item" datestamp="2026-03-03T09:40:00" {session_status}>'
        f'<responseVariable identifier="RESPONSE" {" ".join(attributes)}>'
        "<candidateResponse><value>Words</value></candidateResponse></responseVariable>"
        '<outcomeVariable identifier="SCORE" cardinality="single">'
        f"<value>{score}</value></outcomeVariable></itemResult>"
        for score, session_status, *attributes in combinations
    )
    namespace = etree.parse(schema_path).getroot().get("targetNamespace")
    return f'<assessmentResult xmlns="{namespace}"><context/>{items}</assessmentResult>'


def _write_scores(source_path: Path, output_path: Path, status: Status) -> None:
    """Copy a QTI results file, giving every item an outcome with `status`."""
    item_results = etree.parse(source_path).iterfind("{*}itemResult")
    item_ids = [item_result.get("identifier") for item_result in item_results]
    with (
        open_table(source_path, Columns(items=item_ids)) as table,
        write_outcomes(output_path, qti_results=table.qti_results) as write_outcome,
    ):
        for row in table:
            outcome = Outcome(
                id=row.id,
                prompt="any",
                model_version="any",
                status=status,
                final_score=_FINAL_SCORES[status],
                traits={"a trait": 2},
            )
            write_outcome(outcome)


def main() -> None:
    qti_directory = datasets.create_argument_parser(__doc__).parse_args().data / "qti"
    schema_paths = {
        path.parent.name.removeprefix("qti"): path
        for path in sorted(qti_directory.glob("qtiv*/*.xsd"))
    }
    schemas = {version: etree.XMLSchema(file=str(path)) for version, path in schema_paths.items()}
    documents = {
        (path.name, version): re.sub(r"(?<=imsqti_result_)v\dp\d", version, path.read_text())
        for path, version in product(sorted(qti_directory.glob("samples/*")), schemas)
    } | {("generated", version): _generate_results(path) for version, path in schema_paths.items()}
    validity_flags = []
    with TemporaryDirectory() as scratch_directory:
        source_path = Path(scratch_directory, "source.xml")
        output_path = Path(scratch_directory, "out.xml")
        for (name, version), status in product(documents, _FINAL_SCORES):
            schema = schemas[version]
            source_path.write_text(documents[name, version])
            if not schema.validate(etree.parse(source_path)):
                continue
            _write_scores(source_path, output_path, status)
            is_valid = schema.validate(etree.parse(output_path))
            validity_flags.append(is_valid)
            print(name, version, status, "valid" if is_valid else schema.error_log)
    print(f"{sum(validity_flags)} of {len(validity_flags)} are valid.")
    sys.exit(not (validity_flags and all(validity_flags)))


if __name__ == "__main__":
    main()
