"""Lists and watches Kubernetes, and keeps the `state` topic equal to what it sees.

To *project* an object is to reduce it to a *fact*, which has only the fields that bear on scheduling. An object that
cannot be projected is recorded as a *flaw*, which says what is wrong with it.
"""
