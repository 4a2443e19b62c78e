"""Which rows of a file are data."""

import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.io.files import read_batches


def streamed(path):
    batches = ([column.texts() for column in batch.columns] for batch in read_batches(path))
    return [list(row) for columns in batches for row in zip(*columns, strict=True)]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("rows", [1, 700])
@pytest.mark.parametrize("empty", [",,", ",", " , ,,,", '"","",""'])
def test_a_row_of_separators_keeps_its_place_where_rows_are_answered(saved, rows, empty):
    path = saved("a,b,c\n" + "x,1,2\n" * rows + f"{empty}\n\n" + "y,3,4\n" * rows)
    cells = [[cell.strip() for cell in row] for row in streamed(path)]
    assert cells == [["x", "1", "2"]] * rows + [["", "", ""]] + [["y", "3", "4"]] * rows
    with pytest.warns(NearkinWarning, match="every cell empty"):
        assert len(read_table(path)) == 2 * rows


@pytest.mark.parametrize(
    ("last", "is_data"),
    [
        ("average,,2020,9", True),
        ("Mean,5,2020,", True),
        ("Total,7,2020,8", True),
        ("average,2,2020,", False),
        ("Total,,,", False),
    ],
)
def test_a_last_row_is_totals_only_on_evidence_and_is_always_answered(saved, last, is_data):
    path = saved(f"grade,n,year,m\npoor,1,2020,10\ngood,2,2020,20\ngood,3,2020,30\n{last}\n")
    with pytest.warns(NearkinWarning, match="was read as" if is_data else "not read as"):
        assert len(read_table(path)) == 3 + is_data
    assert streamed(path)[-1] == last.split(",")


@pytest.mark.parametrize("last", ["Total,6,6060,60", "Sum:,6,,60"])
def test_a_total_that_adds_up_is_never_data(saved, last):
    path = saved(f"grade,n,year,m\npoor,1,2020,10\ngood,2,2020,20\ngood,3,2020,30\n{last}\n")
    (table,) = read_batches(path)
    assert len(table) == len(read_table(path)) == 3
    assert [column.texts()[0] for column in table.source.totals.columns] == last.split(",")


@pytest.mark.parametrize("first", ["{}", "2020-01-0{}"])
def test_totals_under_a_column_of_values_cannot_be_data(saved, first):
    path = saved("a,n\n" + "".join(f"{first.format(n)},{n}\n" for n in (1, 2, 3)) + "Total,99\n")
    assert len(streamed(path)) == len(read_table(path)) == 3


def test_a_note_is_a_warning_at_the_line_that_reads(saved):
    with pytest.warns(NearkinWarning) as caught:
        frame = read_table(saved("Sales\na,b\nkg,m\n1,2\n3,4\n"))
    assert [str(warning.message) for warning in caught] == frame.attrs["notes"]
    assert [warning.filename for warning in caught] == [__file__] * 2


CLEAN = [["a", "b", "c"], ["x", 1, 2], ["y", 3, 4]]


@pytest.mark.parametrize(
    "text",
    [
        "# a,b,c\nx,1,2\ny,3,4\n",
        "```csv\na,b,c\nx,1,2\ny,3,4\n```\n",
        "# a b c\nx 1 2\n# z 5 6\ny 3 4\n",
        "# Made by hand\na b c\nx 1 2\ny 3 4\n",
        "# Made by hand\n# a b c\nx 1 2\ny 3 4\n",
        "# one, two, three\n## a;b;c\nx;1;2\ny;3;4\n",
        "# one, two, three\na,b,c\nx,1,2\ny,3,4\n",
        "a,b,c\nx,1,2\n# z,5,6\ny,3,4\n",
        "a,b,c\nx,1,2\n#x,5,6\ny,3,4\n",
        "a,b,c\nx,1,2\n#checked, I think\ny,3,4\n# the end, at last, thanks, all\n",
        "a,b,c\nMorning\nx,1,2\n\nAfternoon shift\na,b,c\ny,3,4\nSource: survey\n",
    ],
)
def test_comments_and_titles_are_not_data(rows_of, saved, text):
    assert rows_of(read_table(saved(text))) == CLEAN


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("line", ["#5,z", "# 5,z", "Site B,", "Site B", "n,word"])
def test_a_line_that_is_not_data_is_named_wherever_it_is(saved, line):
    path = saved("n,word\n" + "1,x\n" * 500 + f"{line}\n" + "2,y\n" * 500)
    with pytest.warns(NearkinWarning, match="line 502 .* skipped"):
        assert read_table(path)["n"].tolist() == [1] * 500 + [2] * 500


@pytest.mark.parametrize(
    "text",
    [
        "# of rooms,b\n1,2\n3,4\n",
        "# beds,# baths\n1,2\n3,4\n",
        "colour,b\nred,1\n#112233,2\n#python,3\n",
        "rank,b\n#1,1\n#2,2\n",
        "n,b\n1,1\n#N/A,2\nNA,\n3,3\n",
        "name,b,c\nAda,1,2\nBob,,\nCy,3,4\n",
    ],
)
def test_what_only_looks_like_a_comment_or_a_title_is_kept(saved, text):
    frame, (header, *lines) = read_table(saved(text)), text.splitlines()
    assert (list(frame), len(frame)) == (header.split(","), len(lines))


@pytest.mark.parametrize("text", ["5.1,3.5,a\n4.9,3.0,b\n", "x;s;39\nx;y;50\n", "p,x,x\np,x,y\n"])
def test_a_file_with_no_header(saved, recwarn, text):
    frame = read_table(saved(text), header=False)
    assert (list(frame), len(frame), len(recwarn)) == (["x0", "x1", "x2"], 2, 0)
    try:
        read_table(saved(text))
        problem = recwarn.pop(NearkinWarning).message
    except InputError as error:
        problem = error
    assert problem.remedy == "header"


def test_a_name_that_is_also_a_level_raises_no_doubt(saved):
    assert not read_table(saved("age,male\n30,male\n40,female\n")).attrs


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b" "c"\n"1" "x" 1 2\n"2" "y" 3 4\n',
        '"a","b","c"\n"1","x",1,2\n"2","y",3,4\n',
        "a b c\n1 x 1 2\n2 y 3 4\n",
        "a\tb\tc\n1\tx\t1\t2\n2\ty\t3\t4\n",
    ],
)
def test_rs_row_names_are_a_column_with_no_name(rows_of, saved, text):
    names = ["Unnamed: 0", 1, 2]
    assert rows_of(read_table(saved(text))) == [[n, *r] for n, r in zip(names, CLEAN, strict=True)]


def test_an_r_table_of_words_with_commas(rows_of, saved):
    frame = read_table(saved('"name" "port"\n"a" "King, A" "S"\n"b" "Lee, B" NA\n'))
    assert rows_of(frame)[1:] == [["a", "King, A", "S"], ["b", "Lee, B", None]]


@pytest.mark.parametrize(
    ("header", "more"),
    [
        ("name,age,weight", ["Vorname,Alter,Körpergewicht in Kilogramm"]),
        ("name,age,weight", ["姓名,年龄,体重"]),
        ("name,age,weight", ["Nom,Âge,Poids", ",years,kg"]),
        ("name,age,weight", ["Name,Alter,Gewicht 2020"]),
    ],
)
def test_further_rows_of_the_header_are_skipped(rows_of, saved, header, more):
    rows = [[f"P{n}", 20 + n, 60.5 + n] for n in range(12)]
    lines = [header, *more, *(",".join(map(str, row)) for row in rows)]
    frame = read_table(path := saved("\n".join(lines)))
    assert rows_of(frame) == [header.split(","), *rows]
    assert len(frame.attrs["notes"]) == len(more)
    assert "line 2 holds the column names in other words" in frame.attrs["notes"][0]
    assert len(streamed(path)) == len(rows)


def test_a_name_that_is_no_level_helps_to_tell_a_second_header(saved):
    frame = read_table(saved("kind,day\nSorte,Tag\n" + "a,2020-01-02\nb,2020-01-03\n" * 6))
    assert frame["kind"].tolist() == ["a", "b"] * 6


@pytest.mark.parametrize(
    "first",
    ["Al,absent,70", "Al,absent,absent", "Al,<5,<0.1", "Al,absent,", "Al,unknown,lost", "Bo,a,b"],
)
def test_a_first_row_with_odd_cells_is_data(saved, first):
    path = saved(f"name,age,weight\n{first}\nBo,30,80\nCy,40,90\nDi,50,60\n")
    assert streamed(path)[0] == first.split(",")


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("rows", [1, 700, 3000])
@pytest.mark.parametrize("last", ["Total,6", ",Sum of all:,9", "Mean,2\n\n# end\n,,,"])
def test_a_last_row_of_totals_may_be_short(saved, rows, last):
    path = saved("a,b,c,d\n" + "x,1,2,3\n" * rows + f"{last}\n")
    with pytest.warns(NearkinWarning, match=f"line {rows + 2} holds totals"):
        assert read_table(path)["b"].tolist() == [1] * rows
    # The totals are answered once, after the last batch.
    *others, (_, totals) = batches = [(len(t), t.source.totals) for t in read_batches(path)]
    assert sum(n for n, _ in batches) == rows
    assert not any(early for _, early in others)
    cells = [*last.splitlines()[0].split(","), "", ""][:4]
    assert [column.texts()[0] for column in totals.columns] == cells


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    "rest", ["Total,6\ny,1,2\n", "Total,6\n" + "\n" * 3000 + "y,1,2\n", "Sumo,6"]
)
def test_any_other_short_row_is_refused(saved, rest):
    with pytest.raises(InputError, match="line 102 has 2 cells"):
        read_table(saved("a,b,c\n" + "x,1,2\n" * 100 + rest))


@pytest.mark.parametrize("at", [30_000, 70_001, 119_999])
def test_an_odd_row_deep_in_a_long_file_is_read_and_named_by_its_line(saved, at):
    lines = [f"{row},{row}.5,word {row}\n" for row in range(120_000)]
    lines[at] = f'{at},{at}.5,"two\nlines"\n'
    frame = read_table(saved("a,b,c\n" + "".join(lines)))
    assert frame.a.tolist() == list(range(120_000))
    assert (frame.b - frame.a).unique().tolist() == [0.5]
    assert frame.c[at] == "two\nlines"
    lines[at - 1000] = "1,2\n"
    with pytest.raises(InputError, match=f"line {at - 998} has 2 cells"):
        read_table(saved("a,b,c\n" + "".join(lines)))


def test_a_cell_past_the_limit_is_refused_deep_in_a_long_file(saved):
    with pytest.raises(InputError, match="line 400002: a cell is longer than the limit"):
        read_table(saved("a,b\n" + "1,word\n" * 400_000 + f"1,{'x' * 1_100_000}\n"))
