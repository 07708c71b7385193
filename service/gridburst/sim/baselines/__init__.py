"""Other programs' scaling rules, as policies to measure Gridburst against.

They share three departures from the real programs. The local hosts take jobs first, and the
maximum size is the pools' `max_nodes`. A job stays on one host, so one that is wider than a
baseline's nodes counts for nothing in its demand. A node that is given up goes at once.
"""
