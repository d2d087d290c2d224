"""One seed's luck: which faults it has, and how often each has struck."""

import asyncio
from collections import Counter


class Weather:
    def __init__(self, random, rates, max_lag, pace):
        self.random = random
        # By fault, the chance that it strikes wherever it can.
        self.rates = rates
        self.max_lag = max_lag
        # How many times as long as usual the storm, its Leases and its pauses are.
        self.pace = pace
        self.tally = Counter()

    def strikes(self, fault):
        struck = fault in self.rates and self.random.random() < self.rates[fault]
        if struck:
            self.tally[fault] += 1
        return struck

    def latency(self):
        return self.random.uniform(0, self.max_lag)

    def lag(self):
        return asyncio.sleep(self.latency())
