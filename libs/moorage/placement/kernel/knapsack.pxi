# The knapsack over a tree of topology domains. `solver.fewest_domains` says what the prices and the mark stand for.

cdef class Prices:
    """The least that it costs to put 0, 1, 2 ... units of pods in some nodes. More never costs less.

    There are two rows: row 0, and row 1 for when these nodes also take *the mark*, of which a gang has at most one. A
    price is `width` whole numbers, which are compared as a tuple is. A new Prices costs nothing anywhere.
    """

    cdef array.array values
    cdef int width, stride
    # The most units that each row has a price for. It is -1 if the nodes cannot take the mark.
    cdef int reach[2]

    def __cinit__(self, int width, int units, int units_with_mark):
        if width < 1 or units < 0 or not -1 <= units_with_mark <= units:
            raise ValueError("a Prices needs a width, and no more units with the mark than without")
        self.width, self.stride = width, (units + 1) * width
        self.reach[0], self.reach[1] = units, units_with_mark
        self.values = new_reals(self.stride * (1 + (units_with_mark >= 0)))

    cdef inline double* cell(self, int marked, int units) noexcept nogil:
        return self.values.data.as_doubles + marked * self.stride + units * self.width

    def at(self, bint marked, int units):
        cdef int i
        if not 0 <= units <= self.reach[marked]:
            raise IndexError(units)
        return tuple([self.cell(marked, units)[i] for i in range(self.width)])

    def of_domain(self, array.array price, int size, int rest, int fewest=0):
        """These prices plus that of using the domain at all, in units `size` times as large.

        The mark brings `rest` of the old units with it. If the domain will get none or else `fewest` units at least,
        smaller numbers are given that price too. Each distinct price costs `pooled` a pass over its table.
        """
        cdef const double* own = checked(price, b"d", self.width).data.as_doubles
        if not 0 <= rest < size:
            raise ValueError("the rest must be less than a unit")
        cdef int marked, units, old, i, with_mark = (self.reach[1] - rest) // size if self.reach[1] >= rest else -1
        cdef Prices result = Prices(self.width, self.reach[0] // size, with_mark)
        for marked in range(2):
            for units in range(1 - marked, result.reach[marked] + 1):
                old = max(units, min(fewest, result.reach[marked])) * size + marked * rest
                for i in range(self.width):
                    result.cell(marked, units)[i] = self.cell(marked, old)[i] + own[i]
        return result


cdef inline bint lower_to_sum(double* price, const double* a, const double* b, int width) noexcept nogil:
    """Sets `price` to a + b if that is less, and says whether it was."""
    cdef int i = 0
    while i < width and a[i] + b[i] == price[i]:
        i += 1
    if i == width or a[i] + b[i] > price[i]:
        return False
    for i in range(width):
        price[i] = a[i] + b[i]
    return True


cdef void add_row(double* out, int reach, Prices old, int old_row, Prices child, int child_row) noexcept nogil:
    """Lowers `out` to what each number of units costs if it is divided between a row of `old` and one of `child`."""
    cdef int units, i, span, done = 0, width = old.width, last = min(child.reach[child_row], reach)
    cdef const double* before = old.cell(old_row, 0)
    cdef const double* price
    cdef double first
    for units in range(last + 1 if old.reach[old_row] >= 0 else 0):
        price = child.cell(child_row, units)
        # Of the child's amounts that have the same price, only the largest is worth trying.
        if units < last and memcmp(price, price + width, width * sizeof(double)) == 0:
            continue
        for i in range(done, units):
            lower_to_sum(out + i * width, before, price, width)
        done, span = units, min(old.reach[old_row], reach - units) + 1
        if width == 1:
            # Nearly all the time goes here, and this form of the loop vectorises.
            first = price[0]
            for i in range(span):
                out[units + i] = least(before[i] + first, out[units + i])
        else:
            for i in range(span):
                lower_to_sum(out + (units + i) * width, before + i * width, price, width)


def pooled(list children, int limit):
    """The prices of some domains together, up to `limit` units. It is quicker if equal children are neighbours."""
    cdef Prices child, previous = None
    cdef int i, row, repeats = 0, mark = -1, width = (<Prices?>children[0]).width
    cdef long long total = 0
    for child in children:
        if child is None or child.width != width:
            raise ValueError("the prices differ in width")
        total += child.reach[0]
        mark = 0 if child.reach[1] >= 0 else mark
    limit = min(limit, total)
    cdef Prices old = Prices(width, limit, mark), new = Prices(width, limit, mark)
    old.reach[0], old.reach[1] = 0, -1
    cdef double* out
    for child in children:
        repeats, previous = repeats + 1 if child is previous else 0, child
        # Earlier copies of this child could take the mark and all the units by themselves.
        if repeats > 1 and (<long long>(repeats - 1) * child.reach[0] >= limit or not child.reach[0]):
            continue
        new.reach[0] = min(old.reach[0] + child.reach[0], limit)
        new.reach[1] = min(old.reach[1] + child.reach[0], limit) if old.reach[1] >= 0 else -1
        if child.reach[1] >= 0:
            new.reach[1] = max(new.reach[1], min(old.reach[0] + child.reach[1], limit))
        for row in range(2 + min(new.reach[1], 0)):
            out = new.cell(row, 0)
            for i in range((new.reach[row] + 1) * width):
                out[i] = DBL_MAX
            add_row(out, new.reach[row], old, row, child, 0)
            if row and child.reach[1] >= 0:
                add_row(out, new.reach[row], old, 0, child, 1)
        old, new = new, old
    return old


def shares(list children, bint marked, int units):
    """The cheapest way to divide so many units: the index, mark and units of each child that gets any of them.

    Of equal ways, it takes one that favours the earlier children. It halves the list and asks each half for its prices
    again, which takes twice as long as `pooled` but needs no table of choices.
    """
    found = []
    share_out(children, 0, marked, units, found)
    return found


cdef int share_out(list children, int offset, bint marked, int units, list found) except -1:
    cdef int half = len(children) // 2, row, share, left_row = -1, left_share = 0
    if not (units or marked):
        return 0
    if not half:
        found.append((offset, marked, units))
        return 0
    cdef Prices left = pooled(children[:half], units), right = pooled(children[half:], units)
    cdef array.array best = new_reals(left.width)
    best.data.as_doubles[0] = DBL_MAX
    for row in range(marked, -1, -1):
        for share in range(left.reach[row], max(units - right.reach[marked - row], 0) - 1, -1):
            if lower_to_sum(
                best.data.as_doubles, left.cell(row, share), right.cell(marked - row, units - share), left.width
            ):
                left_row, left_share = row, share
    if left_row < 0:
        raise ValueError("the children have no room for so many units")
    share_out(children[:half], offset, left_row, left_share, found)
    return share_out(children[half:], offset + half, marked - left_row, units - left_share, found)
