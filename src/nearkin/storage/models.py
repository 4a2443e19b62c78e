"""Save a fitted estimator, and load it again."""

import os
from typing import Any

import nearkin
from nearkin.core.atomic import FilePath, atomic, sole_writer
from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.search import check_device
from nearkin.storage.archive import Archive, write_archive
from nearkin.storage.migrations import FORMAT_VERSION, migrated


def save(model: Any, path: FilePath) -> None:
    """Write a fitted estimator to one file, completely or not at all.

    The file holds the training rows, so guard it as you would the table itself. It replaces only a
    model or an empty file, and waits for any other writer of that file, such as `nearkin update`.
    """
    name = type(model).__name__
    if type(model) is not _estimator(name):
        remedy = "Save its best_estimator_." if hasattr(model, "best_estimator_") else ""
        raise InputError(
            f"save takes one of nearkin's own estimators, not a {name}. {remedy}".strip()
        )
    parameters = model.get_params(deep=False)
    del parameters["device"]  # it belongs to this machine, and changes no answer
    document = {
        "format": "nearkin model",
        "version": FORMAT_VERSION,
        "written_by": nearkin.__version__,
        "estimator": name,
        "parameters": parameters,
        "output": getattr(model, "_sklearn_output_config", {}).get("transform"),
        "state": model.to_state(),
    }
    with sole_writer(path), atomic(path, kind="model") as file:
        write_archive(file, document)


def load(path: FilePath, device: str = "cpu") -> Any:
    """Read the fitted estimator that `save` or `nearkin fit` wrote. No code in the file is run.

    It searches on `device`, wherever it was fitted.
    """
    check_device(device)
    name = printable(os.fspath(path))
    try:
        file = open(os.path.expanduser(path), "rb")  # noqa: SIM115 (only this blames the path)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    with file:
        try:
            archive = Archive(file)
            outline = archive.outline()
            version = outline["version"]
            if outline["format"] != "nearkin model" or type(version) is not int or version < 1:
                raise InputError("its header is not a model's")
            if version <= FORMAT_VERSION:
                return _restored(migrated(archive.document()), device)
        except (ImportError, MemoryError, Warning):
            raise
        except Exception as error:  # any part of the file may be wrong, in any way
            detail = printable(error if isinstance(error, ValueError) else repr(error), 200)
            raise InputError(
                f"{name} is damaged, or is not a nearkin model ({detail.rstrip('.')}). "
                "Copy it again, or fit the model anew."
            ) from error
    raise InputError(
        f"{name} is in model format {version}, from a newer nearkin. This one, "
        f"{nearkin.__version__}, reads formats up to {FORMAT_VERSION}: upgrade it."
    )


def _estimator(name: str) -> Any:
    """The public class of that name, if it is one that can be saved."""
    found = getattr(nearkin, name) if name in nearkin.__all__ else None
    return found if hasattr(found, "restore_state") else None


def _restored(document: dict[str, Any], device: str) -> Any:
    if (kind := _estimator(document["estimator"])) is None:
        raise InputError(f"there is no estimator {document['estimator']!r}")
    if document["output"] not in (None, "default", "pandas", "polars"):
        raise InputError(f"there is no kind of output {document['output']!r}")
    model = kind(**document["parameters"], device=device)
    model.restore_state(document["state"])
    return model.set_output(transform=document["output"]) if document["output"] else model
