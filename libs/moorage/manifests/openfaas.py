"""An OpenFaaS Profile as the PlacementProfile that does the same."""

from moorage.model.meta import Json, part_of
from moorage.model.names import API_VERSION
from moorage.model.profiles import PlacementProfile
from moorage.rules.errors import FieldError, described, shown
from moorage.rules.spelling import near_miss
from moorage.rules.validation import checked_object

_GROUP = "openfaas.com"
_SAME = (
    "affinity",
    "dnsConfig",
    "dnsPolicy",
    "priorityClassName",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
)
# By a Profile's field, the PodSpec's.
_POD_FIELDS = {field: field for field in _SAME} | {"podSecurityContext": "securityContext"}
_FIELDS = (*_POD_FIELDS, "resources", "strategy")
# Where OpenFaaS merges otherwise than Kubernetes.
_MERGE = {"tolerations": "Append", "affinity": "Replace"}


def is_profile(content: Json) -> bool:
    return bool(content["apiVersion"].partition("/")[0] == _GROUP and content["kind"] == "Profile")


def as_placement_profile(content: Json) -> Json:
    """Raises FieldError."""
    if content["apiVersion"] != f"{_GROUP}/v1":
        raise FieldError(f"expected {_GROUP}/v1, got {shown(content['apiVersion'])}", "apiVersion")
    if not isinstance(content.get("spec"), dict | None):
        raise FieldError(f"expected a mapping, got {described(content['spec'])}", "spec")
    given = {field: value for field, value in part_of(content, "spec").items() if value not in (None, "", [], {})}
    for field in given:
        if field not in _FIELDS:
            meant = near_miss(field, _FIELDS)
            hint = f"did you mean {meant}?" if meant else f"expected one of {', '.join(sorted(_FIELDS))}"
            raise FieldError(f"unknown field; {hint}", "spec", field)
    spec = {
        "podSpec": {_POD_FIELDS[field]: value for field, value in given.items() if field in _POD_FIELDS},
        "merge": {field: how for field, how in _MERGE.items() if field in given},
        "resources": given.get("resources"),
    }
    return content | {
        "apiVersion": API_VERSION,
        "kind": "PlacementProfile",
        "metadata": {key: value for key, value in part_of(content, "metadata").items() if key != "namespace"},
        "spec": {field: value for field, value in spec.items() if value},
    }


def checked_profile(content: Json) -> PlacementProfile:
    """Raises Unsupported, or FieldError with the path that the field has in the Profile."""
    try:
        return checked_object(as_placement_profile(content), PlacementProfile)
    except FieldError as error:
        if error.path[:2] == ("spec", "podSpec"):
            error.path = ("spec", *error.path[2:])
        raise
