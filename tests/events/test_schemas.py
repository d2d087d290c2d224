"""What schemas/ publishes. Live traffic is checked against it in tests/bus."""

import json
import sys

import pytest
from jsonschema import ValidationError
from msgspec.structs import replace

from moorage.events.codec import FORMAT
from moorage.events.topics import LAYOUTS
from tests.events.recording import load
from tests.events.traffic import SCHEMAS, validate
from tests.rig.process import run


@pytest.fixture(scope="module")
def recording():
    return load(FORMAT.decode())


def test_the_published_schemas_are_current(tmp_path):
    run([sys.executable, "-m", "moorage.events.schemas", tmp_path])
    made, published = ({path.name: path.read_text() for path in folder.iterdir()} for folder in (tmp_path, SCHEMAS))
    assert set(published) == {f"{name}.json" for name in (*LAYOUTS, "asyncapi", "openapi")}
    stale = [name for name in made if made[name] != published[name]]
    assert not stale, "run: python -m moorage.events.schemas schemas"


def test_the_recording_of_this_format_fits_them(recording):
    validate(recording.records)


@pytest.mark.parametrize("topic", LAYOUTS)
def test_a_record_of_another_version_does_not_fit(recording, topic):
    record = next(record for record in recording.on(topic) if record.value)
    if "format" in record.headers:
        record = replace(record, headers=record.headers | {"format": "0"})
    else:
        record = replace(record, value=json.dumps(json.loads(record.value) | {"formatversion": 0}))
    with pytest.raises(ValidationError):
        validate([record])


@pytest.mark.parametrize("damage", [{"key": "comet/a"}, {"headers": {"format": "1"}}, {"value": '{"type":"node"}'}])
def test_a_damaged_key_header_or_value_does_not_fit(recording, damage):
    with pytest.raises(ValidationError):
        validate([replace(recording.on("state")[0], **damage)])
