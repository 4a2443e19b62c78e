import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from nearkin import InputError, NearkinWarning
from nearkin.table import Schema
from nearkin.table.kinds.place import EARTH_RADIUS, kilometres

PLACES = np.random.default_rng(0).uniform([-90, -180], [90, 180], (40, 2)).round(5)
PLACES[:4] = [[10, 179.9], [10, -179.9], [90, 0], [-10, -0.1]]


def frame(*names):
    return pd.DataFrame(PLACES, columns=names or ["lat", "lon"])


def kinds(table, asked=None):
    return [field.kind for field in Schema.infer(table, asked).fields]


def test_kilometres_are_along_the_globe_and_across_the_date_line():
    schema = Schema.infer(frame())
    block = schema.encode(frame())
    found = kilometres(block[:, None], block)
    np.testing.assert_allclose(found, EARTH_RADIUS * haversine_distances(np.radians(PLACES)), 1e-7)
    assert found[0, 1] == pytest.approx(21.9, abs=0.1)
    np.testing.assert_allclose(schema.decode(block)["lat"][3:], PLACES[3:], atol=1e-7)
    assert schema.fields[0].spell(block[1]) == "10, -179.9"


def test_a_place_is_the_same_alone_in_any_order_and_as_text():
    schema = Schema.infer(frame())
    assert Schema.infer(frame()[::-1]) == schema == Schema.from_state(schema.state())
    typed = frame().astype(str).apply(lambda column: column.str.replace(".", ",") + "°")
    alone = [schema.encode(typed.iloc[[row]])[0] for row in range(len(typed))]
    np.testing.assert_array_equal(alone, schema.encode(frame()))


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (("Latitude", "Longitude"), "place"),
        (("pickupLat", "pickupLng"), "place"),
        (("lat1", "long1"), "place"),
        (("start_lat", "end_lon"), "number"),
        (("lon", "lat"), "number"),  # out of range
        (("flat", "long"), "number"),
    ],
)
def test_a_place_is_known_by_name_and_range(names, kind):
    assert kinds(frame(*names)) == [kind, kind]


def test_kinds_make_and_break_a_place():
    assert kinds(frame(), {"lon": "number"}) == ["number", "number"]
    schema = Schema.infer(frame("y", "x")[["x", "y"]], {"y": "place", "x": "place"})
    assert schema.field("y").partners == ("x",)
    with pytest.raises(InputError, match="A place is two columns"):
        Schema.infer(frame("y", "x"), {"y": "place"})


def test_half_a_place_is_a_gap_and_so_are_a_few_wrong_angles():
    schema = Schema.infer(frame())
    assert np.isnan(schema.encode(pd.DataFrame({"lat": [1, None], "lon": ["n/a", "2"]}))).all()
    with pytest.warns(NearkinWarning, match="'999' is not a latitude"):
        assert np.isnan(schema.encode(pd.DataFrame({"lat": [999], "lon": [0]}))).all()
    with pytest.raises(InputError, match=r"'139' is not a latitude.* first of 5 such cells"):
        schema.encode(pd.DataFrame({"lat": [139] * 5, "lon": [35] * 5}))
