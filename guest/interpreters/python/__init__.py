"""Runs cells of Python inside the sandbox, on Python 3.8 or later. start.py is the way in."""
