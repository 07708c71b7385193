"""Train a network over MPI, and forecast how many ranks that is worth."""
