"""cpython_driver.py MODULE [PATTERN...] runs a module of CPython's suite and prints each outcome at once.

regrtest reports only at the end, so one hang there would hide every other result.
"""

import faulthandler
import importlib
import os
import sys
import unittest

SECONDS_FOR_A_TEST = 150


class Reporter(unittest.TestResult):
    def __init__(self) -> None:
        super().__init__()
        self._output = os.dup(1)  # Tests redirect and close the real one.
        self._pid = os.getpid()

    def _report(self, outcome: str, test: unittest.TestCase, detail: str = "") -> None:
        if os.getpid() == self._pid:
            os.write(self._output, f"\n@@ {outcome} {test.id()}\n{detail}".encode(errors="replace"))

    def startTest(self, test):
        super().startTest(test)
        faulthandler.dump_traceback_later(SECONDS_FOR_A_TEST, exit=True, file=self._output)

    def addSuccess(self, test):
        self._report("pass", test)

    def addExpectedFailure(self, test, err):
        self._report("pass", test)

    def addSkip(self, test, reason):
        self._report("skip", test, reason)

    def addError(self, test, err):
        super().addError(test, err)
        self._report("fail", test, self.errors[-1][1])

    addFailure = addError

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(test, err)


def main() -> None:
    support = importlib.import_module("test.support")
    support.use_resources = []  # Among them is the network beyond loopback.
    support.verbose = 0
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in sys.argv[2:]] or None
    loader.loadTestsFromModule(importlib.import_module(f"test.{sys.argv[1]}")).run(Reporter())


if __name__ == "__main__":
    main()
