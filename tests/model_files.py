"""What a model file holds, for tests that look for traces of a row in it."""

import zipfile


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))
