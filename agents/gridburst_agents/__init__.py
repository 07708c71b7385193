"""What runs on cloud nodes. Nothing here imports `gridburst`."""
