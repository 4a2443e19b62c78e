"""The commands. Each imports its work only when it is run, which keeps `--help` quick."""
