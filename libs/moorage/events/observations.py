"""What a watch of one kind tells the watcher."""

from moorage.model.meta import Object, Ref, Struct


class Listing(Struct, frozen=True):
    """Changes may have been missed. Every object of the kind follows, and then `Listed`."""

    kind: type[Object]


class Listed(Struct, frozen=True):
    kind: type[Object]


class Seen(Struct, frozen=True):
    object: Object


class Malformed(Struct, frozen=True):
    """Stands in for `Seen` when an object cannot be read."""

    object: Ref
    message: str
    # What could be read of it, for the kinds that must be accounted for however odd they are.
    salvaged: Object | None = None


class Gone(Struct, frozen=True):
    object: Ref


Observation = Listing | Listed | Seen | Malformed | Gone
