import json

import jsonschema
import pytest
from support.helpers import ROOT, detections, evaluate, truth

from vernier_arrow.writers.documents import table_document


@pytest.mark.parametrize(("label", "version"), [(None, 1), ("fog", 2)])
def test_an_envelope_names_its_subset(label, version):
    slices = evaluate(truth(), detections(), label=label).slices
    assert "subset" not in table_document(slices)
    metadata = slices.schema.metadata | {b"vernier.subset": b"3 images"}
    document = table_document(slices.replace_schema_metadata(metadata))
    assert document["subset"] == "3 images"
    schema = ROOT / f"schemas/envelope-v{version}.schema.json"
    jsonschema.validate(document, json.loads(schema.read_text()))
