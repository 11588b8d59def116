"""The agent's log. `print` goes there too."""

from wit_world.imports.log import write
from wit_world.imports.types import Severity


def debug(message: str) -> None:
    write(Severity.DEBUG, str(message))


def info(message: str) -> None:
    write(Severity.INFO, str(message))


def warn(message: str) -> None:
    write(Severity.WARN, str(message))


def error(message: str) -> None:
    write(Severity.ERROR, str(message))
