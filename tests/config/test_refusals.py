import pytest

from moorage.config import load_settings
from moorage.model.errors import BadInput
from tests.config.documents import OWN, SCHEDULER, args, off, on, plugins, scheduler
from tests.config.mistakes import MISTAKES

REFUSED = MISTAKES | {
    "Moorage does not support extenders": scheduler(extenders=[{"urlPrefix": "https://extender.example"}]),
    "does not support a preEnqueue without SchedulingGates": plugins(multiPoint=off("SchedulingGates")),
    "the negative weight of ImageLocality": plugins(multiPoint=on(ImageLocality=-1)),
    "AcceleratorPacking has no filter": plugins(filter=on("AcceleratorPacking")),
    "resources[0]: 'cpu' is not an extended resource": args("AcceleratorPacking", resources=["cpu"]),
    "extraResources[0]: 'a.io/[b]' is not an extended": args("AcceleratorPacking", extraResources=["a.io/[b]"]),
    "resources[1]: 'a.io/b' is listed twice": args("AcceleratorPacking", resources=["a.io/b"] * 2),
    "NodePorts is enabled at filter but not at preFilter": plugins(preFilter=off("NodePorts")),
    "TaintToleration is enabled at score but not at preScore": plugins(preScore=off("*")),
    "renewDeadline: must be longer than 1.2 times retryPeriod": scheduler(leaderElection={"retryPeriod": "9s"}),
    r"unknown field '\x1b[31m'": SCHEDULER | {"\x1b[31m": 1},
    "not apiVersion 'v1' and kind 'ConfigMap'": {"apiVersion": "v1", "kind": "ConfigMap"},
    "tenantOrder: unknown policy 'a'; there are Classic": OWN | {"tenantOrder": {"name": "a"}},
    "unknown field 'topicprefix' (did you mean topicPrefix?)": OWN | {"topicprefix": "a."},
    "topicPrefix: 'a/' cannot start a Kafka topic": OWN | {"topicPrefix": "a/"},
    "use up to 200 letters": OWN | {"topicPrefix": "a" * 201},
    "window: ": OWN | {"window": 0},
    "answerDeadline: must be longer than 0": OWN | {"answerDeadline": "0s"},
    "answerDeadline: 'soon' is not a duration": OWN | {"answerDeadline": "soon"},
}


@pytest.mark.parametrize(("message", "document"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_refusal_names_the_file_and_the_cause(load, message, document):
    with pytest.raises(BadInput, match=r"config\.yaml") as refusal:
        load(document)
    assert message in str(refusal.value)


def test_live_the_default_schedulers_name_must_be_asked_for(load):
    document = scheduler(profiles=[{"schedulerName": "a"}, {"schedulerName": "default-scheduler"}])
    with pytest.raises(BadInput, match=r"profiles\[1\]\.schedulerName.*--replace-default-scheduler"):
        load(document, live=True)
    profiles = load(document, live=True, replace_default_scheduler=True).profiles
    assert [profile.name for profile in profiles] == ["a", "default-scheduler"]
    assert load(document).profiles == profiles


@pytest.mark.parametrize("point", ["reserve", "preBind"])
def test_volume_binding_must_be_whole_only_live(load, point):
    document = plugins(**{point: off("VolumeBinding")})
    assert load(document) == load(SCHEDULER)
    with pytest.raises(BadInput, match=f"VolumeBinding's filter without its {point}"):
        load(document, live=True)


@pytest.mark.parametrize("document", [SCHEDULER, OWN])
def test_a_kind_may_come_only_once(load, document):
    with pytest.raises(BadInput, match=f"a second {document['kind']}; the first is in .*config.yaml"):
        load(document, document)


def test_an_empty_file_is_not_the_defaults(load):
    with pytest.raises(BadInput, match=r"config\.yaml"):
        load()


def test_a_field_written_twice_is_refused(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("apiVersion: moorage.dev/v1\nkind: Configuration\nwindow: 1\nwindow: 2\n")
    with pytest.raises(BadInput, match=r"config\.yaml.*window"):
        load_settings([str(path)], live=False)
