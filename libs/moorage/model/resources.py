"""The names of resources."""

CONTAINER_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def check_resource_name(name: str) -> None:
    """Raises ValueError if no pod could ask for it."""
    if not (name in CONTAINER_RESOURCES or name.startswith("hugepages-") or "/" in name):
        expected = f"{', '.join(CONTAINER_RESOURCES)}, hugepages-SIZE or a name such as nvidia.com/gpu"
        raise ValueError(f"unknown resource {name!r}; expected {expected}")
