import os
import subprocess
import sys

import pytest

from weald.atomic import check_output, replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.csv"
    path.write_bytes(b"earlier")
    return path


def write_in_child(path, before="", after="", **options):
    script = (
        f"import os, resource\nfrom weald.atomic import replacing\n{before}\n"
        f"with replacing({str(path)!r}) as file:\n    file.write(b'x' * 9000); file.flush(); {after}"
    )
    return subprocess.run([sys.executable, "-c", script], stderr=subprocess.PIPE, **options)


def test_the_file_changes_only_when_the_block_ends(earlier):
    with replacing(earlier) as file:
        file.write(b"later")
        file.flush()
        assert earlier.read_bytes() == b"earlier"
    assert earlier.read_bytes() == b"later"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_ctrl_c_leaves_the_earlier_file_and_no_litter(earlier):
    with pytest.raises(KeyboardInterrupt), replacing(earlier) as file:
        file.write(b"later")
        raise KeyboardInterrupt
    assert earlier.read_bytes() == b"earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_failure_to_replace_names_the_output_and_not_the_draft(earlier):
    with pytest.raises(OSError) as caught, replacing(earlier):
        earlier.unlink()
        (earlier / "now a folder").mkdir(parents=True)
    assert caught.value.filename == str(earlier)


@posix_only
def test_a_kill_or_a_full_disk_leaves_the_earlier_file(earlier):
    full = write_in_child(earlier, before="resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert b"File too large" in full.stderr
    assert list(earlier.parent.iterdir()) == [earlier]
    assert write_in_child(earlier, after="os.kill(os.getpid(), 9)").returncode == -9
    assert earlier.read_bytes() == b"earlier"


@posix_only
def test_links_and_permissions_survive(earlier, tmp_path):
    ordinary_mode = earlier.stat().st_mode
    earlier.chmod(0o600)
    (tmp_path / "link").symlink_to(earlier)
    for name in ("link", "new"):
        with replacing(tmp_path / name) as file:
            file.write(b"later")
    assert (tmp_path / "link").is_symlink()
    assert (earlier.read_bytes(), earlier.stat().st_mode & 0o777) == (b"later", 0o600)
    assert (tmp_path / "new").stat().st_mode == ordinary_mode


@posix_only
@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_is_appended_to_and_not_replaced(earlier, name):
    with earlier.open("ab") as redirected:
        write_in_child(name, stdout=redirected)
    assert earlier.read_bytes() == b"earlier" + b"x" * 9000


def test_an_output_that_is_an_input_under_any_name_is_refused(earlier, tmp_path):
    os.link(earlier, tmp_path / "alias")
    with pytest.raises(ValueError, match="also an input"):
        check_output(tmp_path / "alias", [tmp_path / "absent", earlier])
    check_output(tmp_path / "other", [earlier])


def test_a_folder_or_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ValueError, match="not of a folder"):
        check_output(tmp_path)
    with pytest.raises(ValueError, match="absent does not exist"), replacing(tmp_path / "absent" / "out"):
        pass
