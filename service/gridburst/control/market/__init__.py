"""The live market: projects' credits and orders, and contracts that Grid Engine honours."""
