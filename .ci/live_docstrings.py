"""For the API reference: some docstrings, and the public names, are put together at import."""

import inspect
from importlib import import_module

import griffe

# NeighborsSearchCV has scikit-learn's signature, which is not loaded.
LENIENT = {"warn_missing_types": False, "warn_unknown_params": False}


class LiveDocstrings(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for page in (pkg, pkg["distributed"]):
            module = import_module(page.path)
            page.exports = module.__all__
            for name in module.__all__:
                described, text = page[name].final_target, inspect.getdoc(getattr(module, name))
                described.docstring = griffe.Docstring(
                    text, parent=described, parser="numpy", parser_options=LENIENT
                )
