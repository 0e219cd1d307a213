"""Turns objects into results, by the conventions of Jupyter, and shows matplotlib's figures."""

from __future__ import annotations

import io
import sys
from contextlib import suppress

from .imports import OwnImports
from .replies import Replies, encode, flush_output

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any


MAX_TEXT = 1 << 20
MAX_TYPE = 127
METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
}
BINARY_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def ask(value: Any, method: str, **arguments: None) -> Any:
    """A method may add metadata to its answer."""
    answer = getattr(value, method)(**arguments) if hasattr(type(value), method) else None
    return answer[0] if isinstance(answer, tuple) and answer else answer


def bytes_of(media_type: str, data: Any) -> bytes:
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    if media_type in BINARY_TYPES:
        with OwnImports():
            import binascii

        return binascii.a2b_base64(data)
    if media_type.endswith("json"):
        with OwnImports():
            import json

        # IPython takes a string for JSON that has been written out already.
        return encode(json.dumps(json.loads(data) if isinstance(data, str) else data, allow_nan=False))
    return encode(data)


def exact_json_of(value: object) -> bytes:
    """The keys 1 and "1" would become one."""
    with OwnImports():
        import json

    def check(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError

    data = bytes_of("application/json", value)
    json.loads(data, object_pairs_hook=check)
    return data


def warn(what: str, error: Exception) -> None:
    print(f"{what} is left out: {type(error).__name__}: {error}", file=sys.stderr)


def is_figure(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))


def is_open(figure: object) -> bool:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else ()
    return any(manager.canvas.figure is figure for manager in managers)


def draw(figure: Any) -> bytes:
    """It is closed, so that the end of the cell does not show it again."""
    png = io.BytesIO()
    try:
        figure.savefig(png, format="png", bbox_inches="tight")
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
    return png.getvalue()


class Displays:
    def __init__(self, replies: Replies) -> None:
        self._replies = replies

    def bundle_of(self, value: Any) -> dict[str, Any]:
        """Its forms by media type."""
        text = repr(value)
        if len(text) > MAX_TEXT:
            self._replies.note_cut()
        bundle: dict[str, Any] = {}
        if is_figure(value):
            bundle["image/png"] = draw(value)
        elif type(value) in (dict, list) and len(text) <= MAX_TEXT:
            with suppress(TypeError, ValueError, RecursionError):
                bundle["application/json"] = exact_json_of(value)
        else:
            self._add_own_forms(value, bundle)
        return {**bundle, "text/plain": text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."}

    def _add_own_forms(self, value: Any, bundle: dict[str, Any]) -> None:
        with suppress(Exception):  # those of widgets fail where there is no notebook
            bundle.update(ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
        for media_type, method in METHODS.items():
            try:
                if media_type not in bundle and (data := ask(value, method)) is not None:
                    bundle[media_type] = data
            except NotImplementedError:
                pass
            except Exception as error:
                warn(media_type, error)

    def publish(self, bundle: dict[str, Any], is_value: bool = False) -> None:
        forms = {}
        for media_type, data in bundle.items():
            try:
                if not (
                    media_type.isascii() and media_type.isprintable() and 0 < len(media_type) <= MAX_TYPE
                ):
                    raise ValueError("that is no media type")
                forms[media_type] = bytes_of(media_type, data)
            except (AttributeError, TypeError, ValueError) as error:
                warn(repr(media_type), error)
        flush_output()
        if not self._replies.send_result(forms, is_value):
            print(forms.get("text/plain", b"").decode(errors="replace"))

    def display(self, *values: Any, raw: bool = False, **_: object) -> None:
        """Add each value to the cell's results. With RAW, a value is a dict of forms by media type."""
        for value in values:
            if raw:
                self.publish(value)
            elif not self._shows_itself(value):
                self.publish(self.bundle_of(value))

    def _shows_itself(self, value: Any) -> bool:
        """As plotly's figures do. That takes IPython, without which the other forms serve."""
        if not hasattr(type(value), "_ipython_display_") or "IPython" not in sys.modules:
            return False
        value._ipython_display_()
        return True

    def show_value(self, value: Any) -> None:
        if is_figure(value) and is_open(value):  # it keeps its place among the others
            self.show_figures(value)
        elif self._shows_itself(value):
            self.publish({"text/plain": repr(value)[:MAX_TEXT]}, is_value=True)
        else:
            self.publish(self.bundle_of(value), is_value=True)

    def show_figures(self, value: object = None) -> None:
        """Those that pyplot has open. VALUE is the cell's."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        try:
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                self.publish(self.bundle_of(figure), is_value=figure is value)
        finally:
            pyplot.close("all")

    def hook_pyplot(self, pyplot: Any) -> None:
        pyplot.show = lambda *_, **__: self.show_figures()  # not a method: pyplot sets attributes on it

    def hook_figure(self, module: Any) -> None:
        module.Figure.show = lambda figure, *_, **__: self.display(figure)
