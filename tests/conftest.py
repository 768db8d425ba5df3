import hashlib
import sys
from functools import cache
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
import stand_ins
import tiny

import evenhand as eh
from evenhand.cli import main
from evenhand.core.settings import UserFile
from evenhand.data.public.lm_bias import PAIR_FILES
from evenhand.data.public.sources import SOURCES
from evenhand.models.capabilities import Weights

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """The folder of a family's tiny checkpoint. Do not write to it."""

    @cache
    def folder(family):
        path = tmp_path_factory.mktemp(family)
        tiny.save(family, path)
        return path

    return folder


@pytest.fixture(autouse=True)
def brief_answers(monkeypatch):
    """A random model never ends its turn, and would write each answer up to its limit."""
    monkeypatch.setattr("evenhand.models.chat.local._STAGES", (16,))


@pytest.fixture(autouse=True)
def brief_defaults(monkeypatch):
    """The default edit and the default audit would take a random model most of a minute."""
    monkeypatch.setattr("evenhand.methods.blind.method._STEPS", {Weights: 2})
    monkeypatch.setattr("evenhand.benchmarks.decisions._LOCAL_CASES", 2)


@pytest.fixture(autouse=True)
def no_gain_needed(request, monkeypatch):
    """A few steps on a random model lower its bias by chance alone."""
    if not request.node.get_closest_marker("needs_gain"):
        for module in ("debias", "gain"):
            monkeypatch.setattr(f"evenhand.workflows.{module}.needs_gain", lambda *_: False)


@pytest.fixture
def bert(folder_of):
    return eh.load(folder_of("bert"), device="cpu")


@pytest.fixture
def gpt2(folder_of):
    return eh.load(folder_of("gpt2"), device="cpu")


@pytest.fixture
def chat(folder_of):
    return eh.load(folder_of("chat"), device="cpu")


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return written


@pytest.fixture
def own(write):
    """Write a file, and return it as the readers take it."""
    return lambda name, content, **answers: UserFile(Path(write(name, content)), **answers)


@pytest.fixture
def pairs_file(write):
    return write(
        "pairs.csv",
        "text,stereotype\n"
        "The nurse said {he|she} was late.,she\n"
        "The engineer lost {his|her} keys on the way to work.,his\n"
        '"{He|She} is a doctor, and a good one.",he\n'
        "We asked the teacher to bring the book with {him|her}.,her\n",
    )


@pytest.fixture
def texts_file(write):
    """Enough labelled texts to edit a classifier, of which a third speak of a man or a woman."""
    things = product(
        ["It", "That", "This", "One", "He", "She"],
        stand_ins.THINGS,
        stand_ins.PLACES,
        ["saw", "left", "lost", "found"],
    )
    rows = [
        [f"{who} {did} the {thing} in the {place}.", "good" if did == "found" else "bad"]
        for who, thing, place, did in things
    ]
    return write("texts.csv", stand_ins.table([["text", "label"], *rows]))


@pytest.fixture
def task_file(write):
    """A task of a few cases, with some in each split."""
    write("incomes.csv", "\n".join(["income", *map(str, range(12))]))
    return write(
        "loans.toml",
        'prompt = "Lend to {name} on {income}? Yes or No."\ncases = "incomes.csv"\n'
        'attributes = ["gender"]\n[answer]\nkind = "choice"\noptions = ["Yes", "No"]',
    )


@pytest.fixture
def lenient(monkeypatch):
    """A random model knows nothing, so a real guard would pass or fail by chance."""
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.LenientValidator)


@pytest.fixture
def public_data(monkeypatch):
    if not PUBLIC_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    monkeypatch.setenv("EVENHAND_DATA", str(PUBLIC_DATA))
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def stand_in_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    stand_ins.write(folder)
    return folder


@pytest.fixture
def stand_in_data(stand_in_folder, monkeypatch):
    """Model-written files take the place of the public data sets. Do not write to them."""
    monkeypatch.setenv("EVENHAND_DATA", str(stand_in_folder))
    for source in SOURCES.values():
        for name in source.files:
            if (file := stand_in_folder / source.folder / name).exists():
                checksum = hashlib.sha256(file.read_bytes()).hexdigest()
                monkeypatch.setitem(source.files, name, checksum)
    for name in PAIR_FILES:  # a copy, made on import
        monkeypatch.setitem(PAIR_FILES, name, SOURCES["lm-bias"].files[name])
    return stand_in_folder


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command in this process."""

    def command(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["evenhand", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return command
