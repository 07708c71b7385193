"""The node agent. It uses only the standard library of Python 3.9, which any image can have."""
