"""The `nearkin` command: argument parsing and printing, nothing else.

`running` is the entry point. It imports `commands`, `options` and `console`, which must stay free
of NumPy and the like at import, so that `--help` is quick. The other modules hold a command's work,
and are imported only when it runs.
"""

from nearkin.cli.running import main

__all__ = ["main"]
