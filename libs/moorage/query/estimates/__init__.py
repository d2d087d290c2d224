"""When each pending workload will start.

The queues are played forward twice with no further arrivals: once with all work running to its limit, and once with
work ending when it is likely to. `estimator` is the way in, and `playout` has the loop.

The work is done by generators that yield their *effort*, which is roughly microseconds of CPU. A service can then
spread it out, and a simulation still repeats, since no clock is read.
"""
