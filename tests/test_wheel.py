import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_built_wheel_runs_elsewhere_and_without_pandas(folder_of, pairs_file, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "evenhand/py.typed").exists()
    for file in (ROOT / "src").rglob("*.toml"):
        assert (site / file.relative_to(ROOT / "src")).exists()

    script = (
        "import sys; sys.modules['pandas'] = None; import evenhand, evenhand.cli as cli; "
        "evenhand.Pairs(data=['a']); print(cli.__file__); cli.main()"
    )
    method = f"pcgu:epochs=1,select=last,data={pairs_file}"
    options = ["--out", "even", "--method", method, "--on", "facts"]
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "debias", folder_of("bert"), *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert printed.startswith(str(site))
    assert (tmp_path / "even.report/report.html").exists()
