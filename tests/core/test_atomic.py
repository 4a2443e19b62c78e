import os
import sys

import pytest

from nearkin.core.atomic import atomic, check_output
from nearkin.core.errors import InputError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/fd and /proc")


@pytest.mark.parametrize("mode", [0o444, 0o400])
def test_a_read_only_file_is_refused(saved, mode):
    (path := saved("old")).chmod(mode)
    with pytest.raises(InputError, match="read-only"), atomic(path):
        pass
    assert path.read_text() == "old"


@on_linux
def test_a_folder_that_takes_no_file_is_refused_at_once(tmp_path):
    check_output(tmp_path / "out.csv")
    assert not os.listdir(tmp_path)
    tmp_path.chmod(0o555)
    with pytest.raises(InputError, match="its folder takes no new file"):
        check_output("/proc/out.csv" if os.geteuid() == 0 else tmp_path / "out.csv")


@on_linux
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_a_log_that_the_shell_opened_is_appended_to(saved, name):
    path, stdout = saved("old\n", "log"), os.dup(1)
    with open(path, "ab") as log:
        os.dup2(log.fileno(), 1)
        try:
            with atomic(name) as file:
                file.write(b"new\n")
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
    assert path.read_text() == "old\nnew\n"


def test_a_part_of_an_input_folder_is_not_overwritten(saved, tmp_path):
    with pytest.raises(InputError, match="overwrite an input"):
        check_output(saved("part", "part-0.parquet"), [tmp_path])


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    with atomic("~/out.csv") as file:
        file.write(b"new")
    assert (tmp_path / "out.csv").read_text() == "new"
    with pytest.raises(InputError, match="overwrite an input"):
        check_output(tmp_path / "out.csv", ["~/out.csv"])
