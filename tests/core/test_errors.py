import pickle

import pytest

from nearkin.core.errors import InputError, NearkinWarning, warn


@pytest.mark.parametrize("kind", [InputError, NearkinWarning])
def test_a_remedy_survives_pickling(kind):
    copy = pickle.loads(pickle.dumps(kind("Not text.", remedy="encoding")))
    assert (type(copy), str(copy), copy.remedy) == (kind, "Not text.", "encoding")


def test_a_warning_points_at_the_first_line_outside_the_library():
    library = {"__name__": "nearkin.deep", "warn": warn}
    exec("def inner(): warn('Assumed.', 'sheet')\ndef outer(): inner()", library)
    with pytest.warns(NearkinWarning, match="Assumed") as caught:
        library["outer"]()
    assert (caught[0].filename, caught[0].message.remedy) == (__file__, "sheet")
