"""A run that is cut short leaves no half-written model, and harms no earlier one."""

import shutil
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.workflows.output.folder import OutputFolder


def test_a_kill_at_any_rename_leaves_a_whole_model(tmp_path, monkeypatch):
    (out := tmp_path / "work" / "even[1]").mkdir(parents=True)
    (out / "model").write_text("old")
    killed, rename = [], Path.rename

    def copying_rename(self, target):
        left_by_a_kill = shutil.copytree(out.parent, tmp_path / str(len(killed)))
        killed.append(left_by_a_kill / out.name)
        return rename(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copying_rename)
        with OutputFolder(out, overwrite=True).writing() as draft:
            (draft / "model").write_text("new")
    for each, survivor in zip(killed, ["old", "old", "new"], strict=True):
        with pytest.raises(eh.InputError, match="already exists"):
            OutputFolder(each, overwrite=False)
        assert (each / "model").read_text() == survivor


def test_a_full_disk_leaves_the_earlier_report(bert, pairs_file, tmp_path, monkeypatch):
    def full(self, text, **options):
        self.write_bytes(text[:10].encode())
        raise OSError(28, "No space left on device")

    result = eh.measure(bert, eh.Pairs(data=pairs_file))
    earlier = eh.report(result, to=tmp_path / "pages" / "report.html").read_bytes()
    monkeypatch.setattr("pathlib.Path.write_text", full)
    with pytest.raises(eh.InputError, match="No space left"):
        eh.report(result, to=tmp_path / "pages" / "report.html")
    assert [file.read_bytes() for file in (tmp_path / "pages").iterdir()] == [earlier]
