"""The Python package. slow.py is not in the default run: see ./dev test sdk."""
