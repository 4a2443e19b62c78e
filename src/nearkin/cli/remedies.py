"""The flags behind each remedy that the library's errors and warnings name by a key."""

SENTENCES = {
    "dates": "Say which with --dates day-first or --dates month-first.",
    "decimal": "Say which with --decimal point or --decimal comma.",
    "encoding": "--encoding names the file's encoding.",
    "header": "If the file has no row of column names, give --no-header.",
    "kind": "--kind COLUMN=KIND gives a column's kind.",
    "leak": "If not, leave it out with --ignore.",
    "missing": "--missing VALUE reads a value as a gap.",
    "relearn": "nearkin update --relearn learns again.",
    "rows": "Here those are fit --id COLUMN, and update --forget-row NUMBER.",
    "sep": "--sep names the separator.",
    "sheet": "--sheet picks a sheet, by name or by number from 1.",
    "task": "--task chooses classification or regression.",
}


def with_remedy(problem: Exception | str) -> str:
    """The message of an error or a warning, followed by the sentence for its remedy."""
    key = getattr(problem, "remedy", None)  # other libraries' warnings have none
    return f"{problem} {SENTENCES[key]}" if key in SENTENCES else str(problem)
