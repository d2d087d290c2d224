"""What a flavor means for a pod."""

from msgspec.structs import replace

from moorage.events.shape import Shape
from moorage.events.work import Plan
from moorage.model.queues import FlavorSpec
from moorage.model.selectors import Selector, having, matches
from moorage.model.taints import repels
from moorage.state.fold import State


def mismatch(flavor: FlavorSpec, shape: Shape) -> str:
    """Why the pod can never run on this flavor's nodes, if so. Only the flavor's own label keys are compared."""
    if taint := repels(flavor.node_taints, shape.tolerations + flavor.tolerations):
        return f"untolerated taint {taint.key}"

    def allows(selector: Selector) -> bool:
        return matches(tuple(each for each in selector if each.key in flavor.node_labels), flavor.node_labels)

    required = shape.node_affinity.required
    terms = required.node_selector_terms if required else ()
    if not allows(shape.node_selector) or (terms and not any(allows(term.match_expressions) for term in terms)):
        return "its node labels do not match the pod's node affinity/selector"
    return ""


def flavored(state: State, shape: Shape, plan: Plan | None) -> Shape:
    """The shape to find nodes for: the pod's own, held to the nodes of the plan's flavors."""
    if plan is None:
        return shape
    flavors = [flavor for name in dict.fromkeys(plan.flavors.values()) if (flavor := state.flavors.get(name))]
    selector = tuple(requirement for flavor in flavors for requirement in having(flavor.spec.node_labels))
    if not selector:
        return shape
    labels = [flavor.spec.node_labels for flavor in flavors]
    return replace(shape, node_selector=shape.node_selector + selector, digest=f"{shape.digest} {labels}")
