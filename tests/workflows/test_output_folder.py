"""A run that is cut short leaves no half-written model, and harms no earlier one."""

import subprocess
import sys

import pytest

import evenhand as eh
from evenhand.workflows.output.folder import OutputFolder

KILLED = """
import os, pathlib, sys
from evenhand.workflows.output import folder

renames = []
def rename(self, target):
    renames.append(target)
    if len(renames) == int(sys.argv[2]):
        os._exit(9)
    os.rename(self, target)
    return target

pathlib.Path.rename = rename
with folder.OutputFolder(sys.argv[1], overwrite=True).writing() as draft:
    (draft / "model").write_text("new")
"""


@pytest.mark.parametrize(("rename", "survivor"), [(1, "old"), (2, "old"), (3, "new")])
def test_a_kill_at_any_rename_leaves_a_whole_model(tmp_path, rename, survivor):
    out = tmp_path / "even[1]"
    out.mkdir()
    (out / "model").write_text("old")
    assert subprocess.call([sys.executable, "-c", KILLED, out, str(rename)]) == 9
    with pytest.raises(eh.InputError, match="already exists"):
        OutputFolder(out, overwrite=False)
    assert (out / "model").read_text() == survivor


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
