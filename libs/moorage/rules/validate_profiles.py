"""What may be wrong with a PlacementProfile, or with where one is named."""

from collections.abc import Iterator
from typing import Any

from moorage.model.meta import part_of
from moorage.model.profiles import PROFILE, PlacementProfile
from moorage.rules.decoding import decode_pod_spec
from moorage.rules.errors import FieldError
from moorage.rules.strategic_merge import merged
from moorage.rules.validation import check_reference

# A patch is judged by what it makes of the least of pods.
_BARE = {"containers": [{"name": ""}]}
_CHANGED_LATER = "ephemeralContainers"


def check_pod_spec(profile: PlacementProfile) -> None:
    """Raises FieldError."""
    patch = profile.spec.pod_spec
    try:
        if patch.get(_CHANGED_LATER):
            raise FieldError("cannot be set when a pod is created", _CHANGED_LATER)
        check_reference(decode_pod_spec(merged(_BARE, patch)).node_name, "nodeName")
    except FieldError as error:
        raise error.under("spec", "podSpec") from None


def misplaced_annotation(owner: dict[str, Any]) -> Iterator[str]:
    """A warning for a Job, a Deployment or the like that names profiles where none of its pods will."""
    job = part_of(owner, "spec", "jobTemplate")
    template = part_of(job or owner, "spec", "template")
    own, jobs, pods = (PROFILE in part_of(each, "metadata", "annotations") for each in (owner, job, template))
    if template and (own or jobs) and not pods:
        yield f"the annotation {PROFILE} does nothing here; put it on the pod template"
