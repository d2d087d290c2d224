"""The Configuration's `resources.deviceClassMappings`, which say what devices cost in quota. The names are Kueue's."""

from typing import cast

from moorage.model.devices import DeviceSelector
from moorage.model.meta import Struct


class Dimension(Struct, frozen=True):
    """A capacity or a counter, of those of a driver's devices that pass the selector."""

    name: str
    driver: str
    device_selector: DeviceSelector | None = None


class Source(Struct, frozen=True):
    """It has one of the two."""

    counter: Dimension | None = None
    capacity: Dimension | None = None

    @property
    def dimension(self) -> Dimension:
        return cast(Dimension, self.counter or self.capacity)


class DeviceClassMapping(Struct, frozen=True):
    """Devices of these classes are charged as the resource `name`: by their number, or else by what the sources say."""

    name: str
    device_class_names: tuple[str, ...]
    sources: tuple[Source, ...] = ()
