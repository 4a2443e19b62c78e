"""One file for each command. Each imports its work only when run, which keeps --help quick."""
