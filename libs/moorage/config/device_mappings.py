"""Checks the Configuration's `resources.deviceClassMappings`."""

from collections.abc import Sequence

from moorage.config.fields import Place, quoted, refuse_repeats
from moorage.config.labels import check_key
from moorage.model.device_mappings import DeviceClassMapping, Source
from moorage.model.resources import CONTAINER_RESOURCES
from moorage.placement.devices.selectors import selector_for
from moorage.rules.field_validation import DNS_SUBDOMAIN


def check_mappings(mappings: Sequence[DeviceClassMapping], place: Place) -> None:
    refuse_repeats((each.name for each in mappings), place)
    mapped: dict[str, str] = {}
    for index, mapping in enumerate(mappings):
        check_key(mapping.name, place / index / "name")
        if mapping.name in (*CONTAINER_RESOURCES, "pods"):
            raise (place / index / "name").error(f"{mapping.name} is a resource of Kubernetes' own")
        if not mapping.device_class_names:
            raise (place / index / "deviceClassNames").error("must name at least one DeviceClass")
        for position, name in enumerate(mapping.device_class_names):
            here = place / index / "deviceClassNames" / position
            if not DNS_SUBDOMAIN.fullmatch(name):
                raise here.error(f"{quoted(name)} is not the name of a DeviceClass")
            if name in mapped:
                raise here.error(f"{quoted(name)} is already mapped to {mapped[name]}")
            mapped[name] = mapping.name
        _check_sources(mapping.sources, place / index / "sources")


def _check_sources(sources: Sequence[Source], place: Place) -> None:
    for index, source in enumerate(sources):
        if bool(source.counter) == bool(source.capacity):
            raise (place / index).error("must have either counter or capacity")
        here, selector = place / index / ("counter" if source.counter else "capacity"), source.dimension.device_selector
        if source.counter and len(sources) > 1:
            raise here.error("must be the only source of its mapping")
        if selector and (problem := selector_for(selector.cel.expression).problem):
            raise (here / "deviceSelector").error(problem)
    refuse_repeats((f"{each.dimension.driver}/{each.dimension.name}" for each in sources), place)
