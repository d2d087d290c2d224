# Stranding: how much of a node's devices a pod would put out of the reach of the pods that are likely to come.
#
# A node's *use* to one kind of pod is 0 if no such pod fits. Otherwise it is the lesser of what is idle on the devices
# that could serve the kind, and what the node's free CPU and memory could feed. A pod's cost on a node is the mean use
# that is lost, plus a little for what stays idle there, which fills the fullest nodes first.

cdef double IDLE_WEIGHT = 0.03


cdef class Mix:
    """Kinds of pod. Each has a position in `wants`, a count of devices, its CPU, its memory and a weight."""

    cdef list wants
    cdef int kinds
    cdef array.array want_of, count, cpu, memory, weight
    # For one node, by want: how many of its devices have room, what is idle on those, and the sum of their bites.
    cdef array.array fitting, usable, bites
    cdef double idle

    def __cinit__(self, list wants, list kinds):
        self.wants = [<Want?>each for each in wants]
        self.kinds = len(kinds)
        self.want_of = array.array("i", [range(len(wants))[kind[0]] for kind in kinds])
        self.count, self.cpu, self.memory, self.weight = [
            array.array("d", [kind[field] for kind in kinds]) for field in range(1, 5)
        ]
        self.fitting, self.usable, self.bites = [new_reals(len(wants)) for _ in range(3)]

    cdef int look_at(self, list site) except -1:
        cdef Py_ssize_t i
        self.idle = 0
        for i in range(len(self.wants)):
            self.fitting.data.as_doubles[i] = self.usable.data.as_doubles[i] = self.bites.data.as_doubles[i] = 0
        for stock in site:
            self.tally(<Stock?>stock, 1)
        return 0

    cdef int tally(self, Stock stock, double sign) except -1:
        """A device that other nodes reach too is no part of this one's use."""
        cdef Py_ssize_t i
        cdef array.array amounts
        cdef double idle = stock.idle() if stock.local else 0
        stock.matched = 0
        for i in range(len(self.wants) if idle else 0):
            amounts = (<Want>PyList_GET_ITEM(self.wants, i)).amounts(stock)
            if amounts is not None:
                stock.matched = stock.matched * 0x9E3779B97F4A7C15ULL + i + 1
                if stock.room(amounts):
                    self.fitting.data.as_doubles[i] += sign
                    self.usable.data.as_doubles[i] += sign * idle
                    self.bites.data.as_doubles[i] += sign * stock.bite(amounts)
        if stock.matched:
            self.idle += sign * idle
        return 0

    cdef int take(self, Stock stock, array.array amounts, int sign) except -1:
        for each in stock.siblings or (stock,):
            self.tally(<Stock?>each, -1)
        stock.take(amounts, sign)
        for each in stock.siblings or (stock,):
            self.tally(<Stock>each, 1)
        return 0

    cdef double use(self, double cpu, double memory) noexcept:
        cdef int kind, want
        cdef double fed, fitting, total = 0
        for kind in range(self.kinds):
            want = self.want_of.data.as_ints[kind]
            fitting = self.fitting.data.as_doubles[want]
            if fitting >= most(self.count.data.as_doubles[kind], 1):
                fed = least(
                    how_often(cpu, self.cpu.data.as_doubles[kind]), how_often(memory, self.memory.data.as_doubles[kind])
                )
                if fed >= 1:
                    fed *= self.count.data.as_doubles[kind] * self.bites.data.as_doubles[want] / fitting
                    total += self.weight.data.as_doubles[kind] * least(self.usable.data.as_doubles[want], fed)
        return total


cdef inline double how_often(double free, double amount) noexcept:
    return free / amount if amount > 0 else MANY


cdef class Stranding(Reader):
    """The cost of one pod on each node. A row's cost is kept until its site, its free CPU or its free memory changes.

    A request is priced by its first option that has enough devices, and constraints are left out.
    """

    cdef Mix mix
    cdef list sites, requests
    cdef Demand cpu, memory
    cdef array.array stamps, costs, seen, seen_cpu, seen_memory

    def __cinit__(self, Mix mix not None, list sites, stamps, list requests, Demand cpu, Demand memory, reals):
        self.mix, self.sites, self.requests = mix, sites, requests
        self.cpu, self.memory = <Demand>self.rely_on(cpu), <Demand>self.rely_on(memory)
        self.stamps = self.read(stamps, b"d")
        self.costs, self.seen, self.seen_cpu, self.seen_memory = [self.read(reals(-1), b"d") for _ in range(4)]

    def by_device(self, int row, Want want not None):
        """For each device of the node's site, in order, what taking it would cost. Lower is better."""
        if not 0 <= row < self.length:
            raise IndexError(row)
        cdef list site = self.sites[row]
        self.mix.look_at(site)
        self.price(site, want, free_of(self.cpu, row) - self.cpu.amount, free_of(self.memory, row) - self.memory.amount)
        return [(<Stock>stock).cost for stock in site]

    cdef inline double at(self, int row) except? -1:
        cdef double cpu = free_of(self.cpu, row), memory = free_of(self.memory, row)
        if (
            self.seen.data.as_doubles[row] != self.stamps.data.as_doubles[row]
            or self.seen_cpu.data.as_doubles[row] != cpu
            or self.seen_memory.data.as_doubles[row] != memory
        ):
            self.costs.data.as_doubles[row] = self.cost(row, cpu, memory)
            self.seen.data.as_doubles[row] = self.stamps.data.as_doubles[row]
            self.seen_cpu.data.as_doubles[row], self.seen_memory.data.as_doubles[row] = cpu, memory
        return self.costs.data.as_doubles[row]

    cdef double cost(self, int row, double cpu, double memory) except? -1:
        cdef Want want
        cdef list site = self.sites[row], taken = []
        cdef double before
        self.mix.look_at(site)
        before = self.mix.use(cpu, memory)
        cpu -= self.cpu.amount
        memory -= self.memory.amount
        try:
            for options in self.requests:
                for want in options:
                    if want.admin or want.is_exempt(row):
                        break
                    if want.times(site):
                        self.take_cheapest(site, want, cpu, memory, taken)
                        break
            return before + self.left_over(cpu, memory)
        finally:
            for stock, amounts in taken:
                (<Stock>stock).take(amounts, -1)

    cdef inline double left_over(self, double cpu, double memory) noexcept:
        return round(IDLE_WEIGHT * self.mix.idle - self.mix.use(cpu, memory))

    cdef int take_cheapest(self, list site, Want want, double cpu, double memory, list taken) except -1:
        cdef Stock stock, best
        self.price(site, want, cpu, memory)
        for _ in range(want.count):
            best = None
            for stock in site:
                if stock.cost < NO_LIMIT and (best is None or stock.cost < best.cost) and want.room(stock):
                    best = stock
            if best is None:
                break
            best.cost = NO_LIMIT
            self.mix.take(best, want.amounts(best), 1)
            taken.append((best, want.amounts(best)))
        return 0

    cdef int price(self, list site, Want want, double cpu, double memory) except -1:
        """Sets each device's `cost`. One that is just like the device before it is not worked out again."""
        cdef Stock stock, last = None
        cdef array.array amounts
        for stock in site:
            if not (stock.local and want.room(stock)):
                stock.cost = NO_LIMIT
            elif last is not None and are_alike(stock, last):
                stock.cost = last.cost
            else:
                last, amounts = stock, want.amounts(stock)
                self.mix.take(stock, amounts, 1)
                stock.cost = self.left_over(cpu, memory)
                self.mix.take(stock, amounts, -1)
        return 0


cdef inline double free_of(Demand demand, int row) noexcept:
    return demand.limit.data.as_doubles[row] - demand.used.data.as_doubles[row]


cdef inline bint are_alike(Stock a, Stock b) noexcept:
    if a.model != b.model or a.matched != b.matched or a.counters or b.counters or Py_SIZE(a.left) != Py_SIZE(b.left):
        return False
    return Py_SIZE(a.left) == 0 or memcmp(a.left.data.as_chars, b.left.data.as_chars, Py_SIZE(a.left) * 8) == 0


cdef class LeastStranding(Score):
    """Gives 100 to the nodes with the lowest cost, and the rest from 50 down to 0. `stated` is as for BestFit.

    The `plugged` demands are for accelerators that device plugins offer. On a node that lists one, the amount counts as
    lost use, and the rest as idle. A node with `unlisted` or more does not list it.
    """

    cdef Stranding stranding
    cdef list stated, plugged
    cdef double unlisted

    def __cinit__(self, Stranding stranding, list plugged, double unlisted, list stated):
        self.stranding = <Stranding>self.rely_on(stranding)
        self.plugged = [self.rely_on(<Demand?>demand) for demand in plugged]
        self.unlisted = unlisted
        self.stated = [(self.rely_on(<Score?>score), weight) for score, weight in stated if type(score) is not Constant]

    cdef int add(self, View view, double weight, double* total) except -1:
        cdef Demand demand
        cdef int i, row, count = view.count
        cdef array.array own = new_reals(count)
        cdef double* cost = own.data.as_doubles
        cdef double low, high
        for i in range(count):
            cost[i] = NO_LIMIT if view.refused[i] else self.stranding.at(i if view.rows == NULL else view.rows[i])
        for demand in self.plugged:
            for i in range(count):
                row = i if view.rows == NULL else view.rows[i]
                if not view.refused[i] and demand.limit.data.as_doubles[row] < self.unlisted:
                    cost[i] += WHOLE * (demand.amount + IDLE_WEIGHT * most(free_of(demand, row) - demand.amount, 0))
        low, high = extent(cost, view.refused, count).low, extent(cost, view.refused, count).high
        if self.stated and low < high:
            give_way(view, self.stated, cost)
            low = extent(cost, view.refused, count).low
        with nogil:
            for i in range(count):
                if cost[i] <= high:
                    total[i] += weight * (100 if cost[i] == low else whole(50 * (high - cost[i]) / (high - low)))
        return 0
