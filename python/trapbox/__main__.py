"""`python -m trapbox` is the trapbox program that the package uses."""

import os
import signal
import sys

from ._settings import find_binary
from .errors import StartError


def main() -> int:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(find_binary(), ["trapbox", *sys.argv[1:]])
    except (StartError, OSError) as error:
        print(f"trapbox: {error}", file=sys.stderr)
    return 125


if __name__ == "__main__":
    sys.exit(main())
