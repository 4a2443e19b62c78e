import errno
import os
import stat
import struct
import sys
import tempfile
from types import SimpleNamespace

import pytest

from nearkin.core.atomic import atomic, check_output
from nearkin.core.errors import InputError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/fd and /proc")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")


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


@pytest.mark.parametrize("kind", ["table", "model"])
def test_a_folder_that_denies_access_is_tried_once(tmp_path, monkeypatch, kind):
    """Windows calls every folder writable, and `tempfile` takes a denial there for a collision."""
    tried = []

    def deny(path, *arguments, **options):
        tried.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        for opener in ("builtins.open", "os.open"):
            patch.setattr(opener, deny)
        patch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt"}))
        patch.setattr(tempfile, "_O_TMPFILE_WORKS", False, raising=False)
        with pytest.raises(InputError, match=r"takes no new file \(Access is denied"):
            check_output(tmp_path / "out", kind=kind)
    assert len(tried) == 1


def access(path):
    status = os.stat(path)
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@as_root
@pytest.mark.parametrize(("kind", "mode"), [("model", 0o600), ("table", 0o664)])
def test_the_owner_group_and_mode_stay(saved, kind, mode):
    os.chown(path := saved(""), 1001, 1002)
    path.chmod(mode)
    with atomic(path, kind=kind) as file:
        assert access(file.name) == (1001, 1002, mode)
        file.write(b"new")
    assert (path.read_text(), access(path)) == ("new", (1001, 1002, mode))


@as_root
@pytest.mark.parametrize(
    ("groups", "old", "new"),
    [([1002], 0o660, (1002, 0o660)), ([], 0o660, (0, 0o600)), ([], 0o664, (0, 0o644))],
)
def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(
    saved, monkeypatch, groups, old, new
):
    def as_any_user(file, owner, group, fchown=os.fchown):
        if owner != -1 or group not in groups:
            raise PermissionError
        fchown(file, owner, group)

    os.chown(path := saved("old"), 1001, 1002)
    path.chmod(old)
    monkeypatch.setattr(os, "fchown", as_any_user)
    with atomic(path):
        pass
    assert access(path)[1:] == new


@on_linux
def test_a_draft_is_private_until_it_has_the_mode_of_the_old_file(saved, monkeypatch):
    modes = []
    monkeypatch.setattr(os, "fchmod", lambda file, mode: modes.append((access(file)[2], mode)))
    (path := saved("old")).chmod(0o640)
    with atomic(path):
        assert modes == [(0o600, 0o640)]


@on_linux
def test_a_new_file_has_the_usual_mode(saved, tmp_path):
    with atomic(tmp_path / "new.csv"):
        pass
    assert access(tmp_path / "new.csv") == access(saved("any"))


@on_linux
def test_an_access_control_list_stays_and_that_of_the_folder_is_not_added(saved, tmp_path):
    # Linux's encoding of: user::rw-, user:1001:r--, group::---, mask::r--, other::---
    entries = [(1, 6, -1), (2, 4, 1001), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    listed, unlisted = saved("old", "listed.csv"), saved("old", "unlisted.csv")
    try:
        os.setxattr(listed, "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("needs a file system with access control lists")
    with atomic(listed):
        pass
    assert os.getxattr(listed, "system.posix_acl_access") == acl
    os.setxattr(tmp_path, "system.posix_acl_default", acl)
    with atomic(unlisted):
        pass
    assert "system.posix_acl_access" not in os.listxattr(unlisted)
