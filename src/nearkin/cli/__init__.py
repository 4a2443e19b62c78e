"""The `nearkin` command: argument parsing and printing, nothing else."""

from nearkin.cli.running import main

__all__ = ["main"]
