"""Orders between the ClusterQueues and Cohorts of a Cohort."""

from moorage.policies import Key, Policy, Tenant, by_borrowing_level, by_share


class Classic(Policy, frozen=True):
    """Kueue's order, and the default: one from each queue in a round, and those that need not borrow first."""

    def tenant_key(self, tenant: Tenant) -> Key:
        return by_borrowing_level(tenant)


class DominantResourceShare(Policy, frozen=True):
    """The tenant that would borrow least for its weight goes first."""

    def tenant_key(self, tenant: Tenant) -> Key:
        return by_share(tenant)


class RoundRobin(Policy, frozen=True):
    """The tenant that was admitted from longest ago goes first."""

    def tenant_key(self, tenant: Tenant) -> Key:
        return tenant.last_turn
