"""Compares trapbox with native execution and with other sandboxes.

A runner (runners.py) is a way to start a command. A measure (measures/) turns a runner into numbers.
sampling.py interleaves the two, report.py prints the outcome, and plot.py draws it.
"""
