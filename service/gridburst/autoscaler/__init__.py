"""The tick: observe the cluster, decide, record the decision, and carry it out."""
