"""Which files an IoFault takes for its own, and the signs of work that it misses. This process stands for the app."""

import mmap
import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.effects.volume_files import VolumeFiles
from krkn_plugins.injector.processes import proc_text

MAPPED = {"files that it has mapped into memory"}


def app_in(folder, age=100):
    mounts = f"1 0 0:1 / / rw\n2 1 0:2 /a {folder} rw\n3 2 0:2 /b {folder}/same rw\n4 2 0:3 / {folder}/other rw"
    return SimpleNamespace(
        pid=os.getpid(),
        started=(time.clock_gettime(time.CLOCK_BOOTTIME) - age) * os.sysconf("SC_CLK_TCK"),
        read=lambda name: mounts if name == "mountinfo" else proc_text(os.getpid(), name),
    )


def files_of(folder, path=""):
    return VolumeFiles(app_in(folder), [str(folder / path)], [str(folder), f"{folder}/same"])


def test_a_mount_of_the_same_volume_under_the_path_is_chosen(tmp_path):
    assert files_of(tmp_path).mounts == {"2", "3"}


@pytest.mark.parametrize("target", ["/", "..", "other"])
def test_a_link_that_leaves_the_volume_is_refused(tmp_path, target):
    (tmp_path / "link").symlink_to(target)

    with pytest.raises(EffectError, match="not on the chosen volume"):
        files_of(tmp_path, "link/file")


def test_a_link_within_the_volume_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("same")

    assert files_of(tmp_path, "link").is_under_a_path(f"{tmp_path}/same/file")


@pytest.mark.parametrize(
    ("name", "access", "ways"),
    [
        ("db/file", mmap.ACCESS_WRITE, MAPPED),
        ("db/file", mmap.ACCESS_READ, set()),
        ("other/file", mmap.ACCESS_WRITE, set()),
        ("hsperfdata_app/1", mmap.ACCESS_WRITE, set()),
    ],
)
def test_writes_through_a_mapped_file_are_out_of_reach(tmp_path, name, access, ways):
    (path := tmp_path / name).parent.mkdir()
    path.write_bytes(b"x")

    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0, access=access):
        assert files_of(tmp_path).out_of_reach(app_in(tmp_path), only_writes=True) == ways


@pytest.mark.parametrize(("name", "ago", "counts"), [("db/a", 20, True), ("db/a", 95, False), ("other/a", 20, False)])
def test_only_a_change_on_the_volume_after_the_start_shows_use(tmp_path, name, ago, counts):
    (path := Path(tmp_path, name)).parent.mkdir()
    path.touch()
    for each, seconds in ((path, ago), (path.parent, 100), (tmp_path, 100)):
        os.utime(each, (0, time.time() - seconds))

    assert files_of(tmp_path).changed_with_no_hit() == (path if counts else None)


def test_a_hit_under_one_path_does_not_hide_the_changes_under_another(tmp_path):
    paths = [str(tmp_path / each) for each in ("busy", "logs")]
    for each in paths:
        Path(each).mkdir()
    files = VolumeFiles(app_in(tmp_path), paths, [str(tmp_path)])

    files.note_hit(f"{paths[0]}/heartbeat")
    assert files.changed_with_no_hit() == tmp_path / "logs"
    files.note_hit(f"{paths[1]}/log")
    assert not files.changed_with_no_hit()


@pytest.mark.parametrize(
    ("changed", "hit", "is_missed"),
    [
        ("snapshot", "heartbeat", True),
        ("app.db", "app.db-wal", True),
        ("1/log", "2/log", True),
        ("db/log", "db/log", False),
        ("db/order-17.json", "db/order-204.json (deleted)", False),
        ("6f1c02aa-90be-4c1d-8a55-03e1b7d2c9f4", "d41b7e90-1f2a-4e6b-b0c3-5a9d8e7f6a21", False),
        ("state.json", "state.json.tmp", False),
    ],
)
def test_a_frequent_write_does_not_hide_a_rare_one_on_the_same_volume(tmp_path, changed, hit, is_missed):
    (path := tmp_path / changed).parent.mkdir(exist_ok=True)
    path.touch()
    files = files_of(tmp_path)

    files.note_hit(f"{tmp_path}/{hit}")

    assert files.changed_with_no_hit() == (path if is_missed else None)


@pytest.mark.parametrize(("count", "said"), [(4, ""), (5, "only the first 5 files were checked for other writes")])
def test_a_look_that_was_cut_off_clears_nothing(tmp_path, monkeypatch, count, said):
    monkeypatch.setattr("krkn_plugins.injector.effects.volume_files._MOST_ENTRIES", 5)
    for number in range(count):
        (tmp_path / f"part-{number}").touch()
    files = files_of(tmp_path)

    files.note_hit(f"{tmp_path}/part-0")

    assert files.missed_work() == said
