"""Lets the guest's IPython provide `!`, `%` and `?`. It is slow to import, so that waits until it is used."""

from __future__ import annotations

import builtins
import sys

from .displays import Displays
from .imports import OwnImports

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


def raise_again(*_: object, **__: object) -> None:
    """Magics such as %time would print an error, and let the cell succeed."""
    raise


def make_shell(main: ModuleType, displays: Displays) -> Any:
    """IPython's own `display` and its formatters lead to ours from then on."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    def show(value: object, *_: object, **__: object) -> tuple[dict[str, Any], dict[str, Any]]:
        displays.display(value)
        return {}, {}

    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    # The shell adds names of its own, and takes `_` and `exit` for itself.
    variables, display, path = dict(vars(main)), displays.display, list(sys.path)
    shell = InteractiveShell.instance(config=config, user_module=main, user_ns=vars(main))
    vars(main).clear()
    vars(main).update(variables, _dh=[], _oh={})
    vars(builtins).update(display=display, get_ipython=lambda: shell)
    sys.path[:] = path
    shell.system = shell.system_raw  # the other makes a pty, and so mixes the streams
    shell.showtraceback = raise_again
    shell.enable_gui = lambda gui=None: None
    shell.enable_matplotlib = lambda gui=None: ("inline", "inline")
    shell.display_pub.publish = lambda data, *_, **__: displays.publish(data)
    shell.display_pub.clear_output = lambda *_, **__: None
    shell.display_formatter.format = show
    return shell


class Magics:
    def __init__(self, main: ModuleType, displays: Displays) -> None:
        self._main, self._displays = main, displays
        self._shell: Any = None

    def hook_ipython(self, _: object) -> None:
        with OwnImports():
            self._shell = make_shell(self._main, self._displays)

    def translate(self, source: str, error: SyntaxError) -> str:
        """Give plain Python for code in which Python has found this error, or raise the error."""
        lines = [line.strip() for line in source.splitlines()]
        has_magic = any(
            line.startswith(("!", "%", "?")) or line.partition("=")[2].lstrip().startswith(("!", "%"))
            for line in lines
        )
        if not has_magic and not any(line.endswith("?") for line in lines):
            raise error
        try:
            with OwnImports():
                import IPython  # noqa: F401
        except ImportError:
            if has_magic:
                error.msg += " (! and % need IPython, which this Python does not have)"
            raise error from None
        plain: str = self._shell.transform_cell(source)
        return plain
