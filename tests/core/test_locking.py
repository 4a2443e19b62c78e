import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock, Timeout

from nearkin.core.atomic import sole_writer

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and /dev")


def lock_in(folder):
    (path,) = folder.glob(".*.lock")
    return path


@pytest.mark.parametrize("name", ["m.kin", "m" * 250 + ".kin"], ids=["short", "long"])
def test_a_model_that_is_not_there_yet_is_locked_and_nothing_stays(tmp_path, name):
    with sole_writer(tmp_path / name), pytest.raises(Timeout):
        FileLock(lock_in(tmp_path)).acquire(timeout=0)
    assert not os.listdir(tmp_path)


@posix
def test_a_nested_block_under_another_name_keeps_the_lock(tmp_path):
    (tmp_path / "link").symlink_to("m.kin")
    with sole_writer(tmp_path / "m.kin"):
        with sole_writer(tmp_path / "link"):
            pass
        with pytest.raises(Timeout):
            FileLock(lock_in(tmp_path)).acquire(timeout=0)


def test_writers_take_turns_although_the_lock_file_comes_and_goes(saved):
    path = saved("0", "m.kin")

    def add_one(_):
        with sole_writer(path):
            path.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(200)))
    assert path.read_text() == "200"


@posix
def test_any_user_may_take_the_lock_whatever_the_umask(tmp_path):
    before = os.umask(0o077)
    try:
        with sole_writer(tmp_path / "m.kin"):
            assert stat.S_IMODE(lock_in(tmp_path).stat().st_mode) == 0o666
    finally:
        os.umask(before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/fd")
def test_a_stream_takes_no_lock(saved, tmp_path):
    with open(saved("", "log"), "ab") as log, sole_writer(f"/dev/fd/{log.fileno()}"):
        assert os.listdir(tmp_path) == ["log"]
