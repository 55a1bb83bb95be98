import os
from pathlib import Path

import pytest
from support.helpers import detections, small_truth, write_json

from vernier_arrow.storage.files import File


@pytest.fixture
def no_inodes(monkeypatch):
    """As on file systems that give every file the inode 0."""
    real = os.stat

    def stat(*arguments, **options):
        mode, _, *rest = real(*arguments, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(os, "stat", stat)


def test_a_hard_link_is_the_same_file(tmp_path):
    first = write_json(tmp_path / "a.json", [])
    (tmp_path / "b.json").hardlink_to(first)
    assert File(first).identity == File(tmp_path / "b.json").identity


def test_files_without_inodes_are_told_apart(tmp_path, no_inodes):
    first, second = (write_json(tmp_path / name, []) for name in ("a.json", "b.json"))
    (tmp_path / "link.json").symlink_to(first)
    assert first.stat().st_ino == 0
    assert File(first).identity != File(second).identity
    assert File(first).identity == File(tmp_path / "link.json").identity


def test_outputs_and_inputs_without_inodes(cli, tmp_path, no_inodes):
    small_truth(tmp_path)
    write_json(tmp_path / "dt.json", detections())
    command = "eval", "--gt=gt.json", "--dt=dt.json"
    for name in ("clean", "fog", "fog"):
        assert cli(*command, f"--emit=json=out/{name}.json").status == 0
    assert "is an input" in cli(*command, "--emit=json=out/../dt.json").err

    Path("runs.csv").write_text("key,weather\nclean,dry\nfog,wet\n")
    Path("fog.json").write_text("an earlier output")
    done = cli("aggregate", "--manifest=runs.csv", "--results=out/*", "--emit=json=fog.json")
    assert done.status == 0, done.err
    assert [row["value"] for row in File.at("fog.json").json()["rows"]] == ["dry", "wet"]
