"""Debuggers and sanitizers inside the sandbox."""
