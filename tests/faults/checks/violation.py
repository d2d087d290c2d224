class Violation(AssertionError):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


def require(holds, invariant, detail):
    if not holds:
        raise Violation(invariant, detail)
