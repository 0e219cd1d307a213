"""What the test suites share. The fixtures that hand these out are in tests/conftest.py."""

from support.box import Box, Result
from support.compiler import Compiler
from support.folders import CHECKOUT
from support.hosts import HOSTS, NOBODY, ORDINARY_USER, PLAIN, Host

__all__ = ["CHECKOUT", "HOSTS", "NOBODY", "ORDINARY_USER", "PLAIN", "Box", "Compiler", "Host", "Result"]
