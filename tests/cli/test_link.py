import json
from pathlib import Path

import pytest

OURS = (
    "shop_id,name,town,owner\n"
    "s1,Miller & Sons Bakery,Leeds,Ann\n"
    's2,"=HYPERLINK(""x"") Books",York,Bo\n'
    "s3,[bold]Green\x1b[2J Grocer,Hull,Cy\n"
    "s4,Harbour Fish Bar,Whitby,Di\n"
    "s5,Castle Tea Rooms,Durham,Ed\n"
)
THEIRS = (
    "ID;Business;TOWN;rating\n"
    "a;Harbor Fishbar;Whitby;4\n"
    "b;Old Mill Garage;Ripon;3\n"
    "c;MILLER AND SONS BAKERY;Leeds;5\n"
    "d;[bold]Green\x1b[2J Grocers;Hull;2\n"
    "e;Abbey Florist;Selby;5\n"
)


@pytest.fixture
def link(nearkin):
    Path("ours.csv").write_text(OURS)
    Path("theirs.csv").write_text(THEIRS)
    return lambda *more: nearkin("link", "ours.csv", "theirs.csv", "--pair", "name=business", *more)


def test_two_tables_are_joined_with_all_their_columns(link):
    frame = link("--out", "-").frame
    assert frame[["query_id", "id", "query_owner", "rating"]].to_numpy().tolist() == [
        ["s1", "c", "Ann", "5"],
        ["s3", "d", "Cy", "2"],
        ["s4", "a", "Di", "4"],
    ]
    assert link("--out", "-", "--unmatched").frame["id"].tolist() == ["c", "", "d", "a", ""]
    assert json.loads(link("--json").out)["unmatched_rows"] == [1, 4]


def test_an_ignored_column_is_carried_but_not_compared(link):
    frame = link("--out", "-", "--ignore", "town", "--ignore", "owner").frame
    assert frame[["for", "TOWN"]].iloc[0].tolist() == ["name", "Leeds"]


def test_text_stays_text_in_the_terminal(link):
    printed = link().out
    assert "[bold]Green" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out theirs.csv", "theirs.csv"),
        ("--pair name", "takes LEFT=RIGHT"),
        ("--min-probability 90", "between 0 and 1"),
        ("--ignore twon", "Is 'TOWN' meant"),
        ("--unmatched", "needs --out"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(link, arguments, message):
    outcome = link(*arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert Path("theirs.csv").read_text() == THEIRS
