"""The `ecotope` command."""

from ecotope.cli._commands import main

__all__ = ["main"]
