"""For the API reference: some docstrings, and the public names, are put together at import."""

import inspect
from importlib import import_module

import griffe


class LiveDocstrings(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for page in (pkg, pkg["distributed"]):
            module = import_module(page.path)
            page.exports = module.__all__
            for name in module.__all__:
                described = page[name].final_target
                described.docstring = described.docstring or griffe.Docstring("", parent=described)
                described.docstring.value = inspect.getdoc(getattr(module, name))
