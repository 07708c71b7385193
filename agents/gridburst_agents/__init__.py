"""The node agent and the workloads, which run on cloud nodes. None imports `gridburst`."""
