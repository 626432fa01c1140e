"""What `save` does to the file that was there, and what `load` blames on the file."""

import errno
import os
import stat

import pytest

import fastclf
from fastclf._storage import archive
from tests.models import sample

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@pytest.fixture(scope="module")
def model():
    return fastclf.GaussianNB().fit(*sample())


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.fastclf").write_bytes(b"earlier")
    return tmp_path / "model.fastclf"


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_the_file_and_its_draft_keep_the_mode(model, path, mode, monkeypatch):
    path.chmod(mode)
    os.utime(path, (0, 0))
    seen = {}
    monkeypatch.setattr(
        os, "fsync", lambda _: seen.update({f: f.stat() for f in path.parent.iterdir()})
    )
    fastclf.save(model, path)
    (draft,) = seen.keys() - {path}
    assert draft.match("model.fastclf.*.draft")
    assert stat.S_IMODE(seen[draft].st_mode) == stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0


def test_a_new_file_obeys_the_umask_and_may_have_a_long_name(model, path):
    fastclf.save(model, path.with_name("é" * 125))
    assert path.with_name("é" * 125).stat().st_mode == path.stat().st_mode


def test_a_read_only_file_stays(model, path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*model\.fastclf"):
        fastclf.save(model, path)
    assert path.read_bytes() == b"earlier"


def test_pipes_and_folders_are_refused(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for call in (lambda place: fastclf.save(model, place), fastclf.load):
        with pytest.raises(OSError, match="regular file"):
            call(tmp_path / "pipe")
        with pytest.raises(IsADirectoryError):
            call(tmp_path)
    assert (tmp_path / "pipe").is_fifo()


def test_a_link_stays_and_its_target_is_replaced(model, path):
    link, dangling, loop = (path.with_name(name) for name in ("link", "dangling", "loop"))
    link.symlink_to(path.name)
    dangling.symlink_to("new")
    loop.symlink_to("loop")
    path.chmod(0o600)
    for place in (link, dangling):
        fastclf.save(model, place)
        assert place.is_symlink() and fastclf.load(place.resolve()).n_features_in_ == 3
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(OSError, match="loop"):
        fastclf.save(model, loop)


def test_a_failed_write_names_the_target_and_leaves_only_the_old_file(model, path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space") as raised:
        fastclf.save(model, path)
    assert (raised.value.errno, raised.value.filename) == (errno.ENOSPC, str(path))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


def test_a_model_that_would_not_load_is_not_written(path):
    model = fastclf.GaussianNB().fit(*sample())
    model.theta_ = model.theta_[:1]
    with pytest.raises(ValueError, match="theta_"):
        fastclf.save(model, path)
    assert path.read_bytes() == b"earlier"


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_failing_machine_is_not_blamed_on_the_file(model, path, error, monkeypatch):
    def fail(_):
        raise error

    fastclf.save(model, path)
    monkeypatch.setattr(archive, "_read_array", fail)
    with pytest.raises(type(error)):
        fastclf.load(path)
