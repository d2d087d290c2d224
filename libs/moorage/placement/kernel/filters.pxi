# The filters. Each one ORs a verdict into `out` for the nodes in view that it refuses. A filter knows only columns; the
# plugin that builds it decides what they mean.

cdef enum:
    REFUSED = 1
    # Evicting pods from the node would not help.
    HOPELESS = 2


cdef class Filter(Reader):
    cdef readonly object reason
    cdef int verdict

    cdef int describe(self, reason) except -1:
        self.reason = reason
        self.verdict = REFUSED | HOPELESS if reason.hopeless else REFUSED
        return 0

    cdef int mark(self, View view, int* out) except -1:
        raise NotImplementedError

    def culprits(self, int row):
        """For a row that the filter refuses: a column that counts the pods to blame, and the rows that have them."""
        return None, []


cdef class Marked(Filter):
    """Refuses the nodes at which a column is not zero."""

    cdef array.array column

    def __cinit__(self, reason, column):
        self.describe(reason)
        self.column = self.read(column, b"i")

    def culprits(self, int row):
        return self.column, [row]

    cdef int mark(self, View view, int* out) except -1:
        cdef int i, count = view.count, verdict = self.verdict
        cdef const int* column = self.column.data.as_ints
        with nogil:
            column = view.ints(column, 0)
            for i in range(count):
                out[i] |= verdict if column[i] else 0
        return 0


cdef class Insufficient(Filter):
    """Refuses the nodes that lack room for the demand. The verdict is HOPELESS if it would not fit the empty node."""

    cdef Demand demand

    def __cinit__(self, reason, Demand demand):
        self.describe(reason)
        self.demand = <Demand>self.rely_on(demand)

    cdef int mark(self, View view, int* out) except -1:
        cdef int i, count = view.count
        cdef double amount = self.demand.amount
        cdef const double* used = self.demand.used.data.as_doubles
        cdef const double* limit = self.demand.limit.data.as_doubles
        with nogil:
            used, limit = view.reals(used, 0), view.reals(limit, 1)
            for i in range(count):
                out[i] |= (used[i] + amount > limit[i]) | (amount > limit[i]) << 1
        return 0


cdef void mark_insufficient(View view, Demand first, Demand second, Demand third, int* out) noexcept nogil:
    """Applies three `Insufficient` filters in one pass, since most pods have three: pods, CPU and memory.

    It never sets HOPELESS. Only `Sweep.diagnose` needs that, and it runs the filters one by one.
    """
    cdef int i, count = view.count
    cdef Columns a = columns_of(view, first, 0), b = columns_of(view, second, 2), c = columns_of(view, third, 4)
    for i in range(count):
        out[i] |= most(most(excess(a, i), excess(b, i)), excess(c, i)) > 0


cdef inline double excess(Columns of, int i) noexcept nogil:
    return of.used[i] + of.amount - of.limit[i]


cdef class TooManyVolumes(Filter):
    """Refuses the nodes on which the pod would attach new volumes, and so pass the driver's limit."""

    cdef array.array attached, limit, new

    def __cinit__(self, reason, attached, limit, new):
        self.describe(reason)
        self.attached = self.read(attached, b"d")
        self.limit = self.read(limit, b"d")
        self.new = self.read(new, b"d")

    cdef int mark(self, View view, int* out) except -1:
        cdef int i, count = view.count
        cdef const double* attached = self.attached.data.as_doubles
        cdef const double* limit = self.limit.data.as_doubles
        cdef const double* new = self.new.data.as_doubles
        cdef double* spare = view.work[0]
        with nogil:
            attached, limit = view.reals(attached, 0), view.reals(limit, 1)
            for i in range(count):
                spare[i] = most(limit[i] - attached[i], 0)
            new = view.reals(new, 0)
            for i in range(count):
                out[i] |= new[i] > spare[i]
        return 0


cdef class DomainOccupied(Filter):
    """Refuses the nodes whose topology domain has more than `allowed` pods. That is 0 unless a subclass sets it."""

    cdef DomainCounts pods
    cdef long long allowed

    def __init__(self, reason, DomainCounts pods):
        self.describe(reason)
        self.pods = <DomainCounts>self.rely_on(pods)

    cdef int prepare(self, View view) except -1:
        return self.pods.prepare(view)

    def culprits(self, int row):
        cdef const int* counts = self.pods.counts.data.as_ints
        cdef const int* domains = self.pods.domains.data.as_ints
        cdef const int* excluded = NULL if self.pods.excluded is None else self.pods.excluded.data.as_ints
        cdef int i, domain = self.pods.domains[row]
        return self.pods.counts, [
            i for i in range(self.pods.length)
            if counts[i] and domains[i] == domain and not (excluded != NULL and excluded[i])
        ]

    cdef int mark(self, View view, int* out) except -1:
        cdef DomainCounts pods = self.pods
        cdef int i, count = view.count, verdict = self.verdict
        cdef int allowed = min(self.allowed, INT_MAX)
        cdef const int* near
        if pods.total <= allowed:
            return 0
        with nogil:
            near = pods.around(view, view.ints(pods.domains.data.as_ints, 0), 1)
            for i in range(count):
                out[i] |= verdict if near[i] > allowed else 0
        return 0


cdef class Skewed(DomainOccupied):
    """Refuses the nodes at which the pod would put the domain more than `max_skew` above the emptiest domain."""

    # For each domain: 0 if it has an eligible node, and otherwise INT_MAX. ORing this into the domain's pod count keeps
    # an ineligible domain from being the emptiest, without a branch.
    cdef array.array ineligible
    cdef int slack
    cdef bint enough_domains

    def __init__(self, reason, DomainCounts pods, int max_skew, int min_domains, bint counts_itself):
        super().__init__(reason, pods)
        self.slack = max_skew - counts_itself
        self.ineligible = array.array("i", [INT_MAX]) * pods.domain_count
        cdef const int* domain = pods.domains.data.as_ints
        cdef const int* excluded = NULL if pods.excluded is None else pods.excluded.data.as_ints
        cdef int* ineligible = self.ineligible.data.as_ints
        cdef int row, domains = 0, labelled = pods.domain_count - 1
        with nogil:
            for row in range(pods.length):
                if domains == labelled:
                    break
                if 0 < domain[row] < pods.domain_count and ineligible[domain[row]]:
                    if not (excluded != NULL and excluded[row]):
                        ineligible[domain[row]] = 0
                        domains += 1
        self.enough_domains = domains >= max(min_domains, 1)

    cdef int prepare(self, View view) except -1:
        self.pods.prepare(view)
        cdef const int* sums = self.pods.sums.data.as_ints
        cdef const int* ineligible = self.ineligible.data.as_ints
        cdef int domain, domain_count = self.pods.domain_count, fewest = INT_MAX
        with nogil:
            for domain in range(domain_count):
                fewest = min(fewest, sums[domain] | ineligible[domain])
        self.allowed = <long long>self.slack + (fewest if self.enough_domains else 0)
        return 0


cdef class NoMatchingPod(Filter):
    """Required pod affinity: refuses a node unless, for every term, the node's domain has a matching pod.

    If no pod matches anywhere and the pod matches its own terms, it is the first of its group. It may then go on any
    node that has the topology labels.
    """

    cdef list terms
    cdef bint matches_itself, first

    def __cinit__(self, reason, list terms, bint matches_itself):
        self.describe(reason)
        self.terms = [self.rely_on(<DomainCounts?>pods) for pods in terms]
        self.matches_itself = matches_itself

    cdef int prepare(self, View view) except -1:
        cdef DomainCounts pods
        self.first = self.matches_itself
        for pods in self.terms:
            pods.prepare(view)
            self.first &= pods.total == 0
        return 0

    cdef int mark(self, View view, int* out) except -1:
        cdef DomainCounts pods
        cdef int i, count = view.count, verdict = self.verdict
        cdef bint first = self.first
        cdef const int* domain
        cdef const int* welcome
        for pods in self.terms:
            with nogil:
                domain = view.ints(pods.domains.data.as_ints, 0)
                welcome = domain if first else pods.around(view, domain, 1)
                for i in range(count):
                    out[i] |= 0 if welcome[i] else verdict
        return 0
