"""A user's method, starting with the example in docs/own-method.md as it stands."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import tiny
import torch

import evenhand as eh

PAGE = (Path(__file__).parents[2] / "docs" / "own-method.md").read_text("utf-8")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    return tmp_path


def test_the_documented_example_runs(run, folder_of, here):
    code, commands = (re.search(f"```{kind}\n(.*?)```", PAGE, re.S)[1] for kind in ("python", "sh"))
    (here / "pronouns.py").write_text(code)
    for line in commands.replace("openai-community/gpt2", str(folder_of("gpt2"))).splitlines():
        done = run(*shlex.split(line)[1:])
        assert done.code == 0, done.err
    rows = json.loads((here / "table" / "comparison.json").read_bytes())["rows"]
    assert (len(rows), rows[1]["methods"]) == (3, ["pronouns:Blend:strength=0.8"])
    assert (
        run("debias", "--recipe", "blend/recipe.toml", "--out", "again", "--no-measure").code == 0
    )
    original, blend, again = (
        tiny.weights(eh.load(f)) for f in (folder_of("gpt2"), "blend", "again")
    )
    assert tiny.changed_vectors(original, blend) == 2
    assert tiny.same(blend, again)


def test_a_recipe_does_not_import_from_the_working_directory(run, here):
    (here / "stranger.py").write_text("open('ran', 'w').close()")
    (here / "recipe.toml").write_text('format = 1\n[[method]]\nname = "stranger:Method"')
    assert "PYTHONPATH" in run("debias", "x", "--recipe", "recipe.toml", "--out", "out").err
    assert not (here / "ran").exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("no_such_module:Mine", "Cannot import no_such_module"),
        ("json:JSONDecoder", "no subclass of evenhand.Method called JSONDecoder"),
        ("miror:k=3", "did you mean 'mirror'"),
        ("mirror:k", "has no value"),
    ],
)
def test_a_wrong_name_is_explained(bert, spec, message):
    with pytest.raises(eh.InputError, match=message):
        eh.debias(bert, spec)


def test_the_model_is_put_back_whatever_train_does(bert):
    class Trains(eh.Method):
        fails: bool = False

        def train(self, lm, job):
            lm.model.train()
            loss = lm.model(torch.tensor([[5, 6]])).logits.sum()
            loss.backward()
            torch.optim.SGD(lm.model.parameters(), 0.1).step()
            return 1 / 0 if self.fails else {"loss": loss}

    original = tiny.weights(bert)
    edit = eh.debias(bert, Trains())
    with pytest.raises(ZeroDivisionError):
        eh.debias(bert, Trains(fails=True))
    assert tiny.same(tiny.weights(bert), original)
    assert not any(module.training for module in bert.model.modules())
    assert all(parameter.grad is None for parameter in bert.model.parameters())
    assert not tiny.same(tiny.edited_weights(bert, edit), original)
    assert isinstance(edit.fits[0].details["loss"], float)


def test_a_class_without_train_is_refused(bert):
    class Empty(eh.Method):
        pass

    with pytest.raises(eh.InputError, match="has no train method"):
        eh.debias(bert, Empty())
