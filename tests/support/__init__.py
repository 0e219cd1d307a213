"""What the test suites share. The fixtures that hand these out are in tests/conftest.py."""

from support.box import Box, Result
from support.compiler import Compiler
from support.hosts import HOSTS, NOBODY, ORDINARY_USER, PLAIN, Host

__all__ = ["HOSTS", "NOBODY", "ORDINARY_USER", "PLAIN", "Box", "Compiler", "Host", "Result"]
