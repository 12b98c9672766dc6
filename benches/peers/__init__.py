"""The other libraries, each set up at its best for a workload.

A peer's `operations(workload)` maps the operations that it supports to calls. The calls return, in
the order of `OPERATIONS`: the next transition matrix, the log-likelihoods, the smoothed
probabilities and the best path.
"""
