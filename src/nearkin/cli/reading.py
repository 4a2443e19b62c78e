"""The options that say how to read a table, which every command takes."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Option

# Each field of ReadOptions, with the placeholder and the help of its option.
_OPTIONS = {
    "encoding": ("NAME", "Such as utf-8, utf-16 or cp1252."),
    "sep": ("CHARACTER", "The separator, or tab or space."),
    "sheet": ("NAME", "The sheet of a workbook."),
    "decimal": ("MARK", "The decimal mark: point or comma."),
    "dates": ("ORDER", "day-first or month-first."),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, which reach it as `reading`, a `ReadOptions`."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        from nearkin.io.files import ReadOptions

        reading = ReadOptions(**{name: given.pop(name) for name in _OPTIONS})
        command(reading=reading, **given)

    parameters = [own for own in signature(command).parameters.values() if own.name != "reading"]
    parameters += [_parameter(name, *shown) for name, shown in _OPTIONS.items()]
    # Typer reads both the signature and the annotations.
    with_options.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def _parameter(name: str, metavar: str, text: str) -> Parameter:
    option = Option(metavar=metavar, help=text, rich_help_panel="Reading the table, if in doubt")
    annotation = Annotated[str | None, option]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
