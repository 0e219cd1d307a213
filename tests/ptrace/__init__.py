"""The transport by ptrace: where it is chosen, and what a guest can do to it."""
