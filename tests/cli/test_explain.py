from pathlib import Path

import pytest


@pytest.fixture
def tagged(nearkin, penguins):
    birds = penguins.assign(tag=[f"B{number}" for number in range(len(penguins))])
    birds.to_csv("birds.csv", index=False)
    birds[5:6].to_csv("one.csv", index=False)
    birds.iloc[[5, 6, 5]].to_csv("twice.csv", index=False)
    nearkin("fit", "birds.csv", "--target", "species", "--id", "tag", "--k", 5, "--out", "m.kin")
    return "m.kin"


def test_a_row_is_chosen_by_id_and_explained_without_itself(nearkin, tagged):
    assert "--training" in nearkin("explain", tagged, "one.csv").err
    options = "--id B200 --class adelie --limit 2 --training --json --report case.html"
    (answer,) = nearkin("explain", tagged, "birds.csv", *options.split()).json["answers"]
    assert (answer["row"], answer["id"], answer["label"]) == (200, "B200", "Adelie")
    assert len(answer["neighbors"]) == 2
    assert 200 not in [kin["row"] for kin in answer["neighbors"]]
    assert "chance that species is Adelie" in Path("case.html").read_text(encoding="utf-8")

    for command, named in {
        "birds.csv": "--row N or --id VALUE",
        "birds.csv --id B999": "No row has 'B999'",
        "twice.csv --id B5": "Rows 0, 2",
        "penguins.csv --id B5": "no column 'tag'",
        "birds.csv --id B5 --row 5": "Give one",
        "one.csv --class Emperor": "no class 'Emperor'",
        "one.csv --report one.csv": "overwrite an input",
    }.items():
        code, _, err = nearkin("explain", tagged, *command.split())
        assert code
        assert named in err
