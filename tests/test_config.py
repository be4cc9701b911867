import pytest
from conftest import ROOT

from dipst_tf import InputError
from dipst_tf.core.config_files import parse_overrides, read_config
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.training.config import load_training_config

RECIPES = sorted(path.name for path in (ROOT / "configs").glob("*.yaml"))


def test_the_paper_recipe_has_the_papers_values():
    paper = load_settings(config="dipst_paper")
    assert (paper.steps, paper.learning_rate, paper.tv_weight, paper.style_weight) == (3000, 0.01, 1, 0.01)
    expected = paper.model_dump() | {"method": "dip", "style_weight": 0}
    assert load_settings("dip").model_dump() == load_settings("dip", "dipst_paper.yaml").model_dump() == expected


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_key_is_documented(recipe):
    restoring = "method" in read_config(recipe, {})
    manual = (ROOT / "docs" / ("configuration.md" if restoring else "training.md")).read_text()
    settings = load_settings(config=recipe) if restoring else load_training_config(recipe)
    assert [key for key in settings.model_dump() if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "method", "optimises"),
    [
        ({}, "synthesis", False),
        ({"config": "dipst_draft"}, "synthesis", False),
        ({"overrides": {"stroke_strength": 1}}, "synthesis", False),
        ({"overrides": {"steps": 9}}, "dipst", True),
        ({"needs_optimizer": True}, "dipst", True),
        ({"config": "dipst_best"}, "dipst", True),
        ({"method": "hybrid"}, "hybrid", False),
        ({"method": "hybrid", "config": "dipst_draft"}, "hybrid", False),
        ({"method": "hybrid", "config": "dipst_best"}, "hybrid", True),
        ({"method": "hybrid", "needs_optimizer": True}, "hybrid", True),
    ],
)
def test_the_optimiser_runs_when_it_is_asked_for(arguments, method, optimises):
    settings = load_settings(**arguments)
    assert (settings.method, getattr(settings, "steps", 0) > 0) == (method, optimises)
    assert not optimises or (settings.widths and settings.style_weight)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_overrides_lie_over_a_file_over_the_recipe(encoding, tmp_path):
    (tmp_path / "mine.yaml").write_text("version: '1'\r\nscope: frame\r\nsteps: 7\r\nseed: 3\r\n", encoding)
    settings = load_settings(None, tmp_path / "mine.yaml", parse_overrides(["seed=4", "tv_weight=1e-3"]))
    assert (settings.steps, settings.seed, settings.tv_weight, settings.learning_rate) == (7, 4, 0.001, 0.01)


@pytest.mark.parametrize(
    ("method", "config", "assignment", "message"),
    [
        (None, None, "stpes=5", "Did you mean 'steps'"),
        (None, None, "contxt=5", "Did you mean 'context'"),
        ("synthesis", None, "steps=5", "no optimiser"),
        (None, "dipst_paper", "beta=1", "Did you mean 'style_weight'"),
        (None, "dipst_papr", "seed=1", "Did you mean 'dipst_paper.yaml'"),
        ("pach", None, "seed=1", "Did you mean 'patch'"),
        ("tv", "dipst_paper", "seed=1", "for method dipst, not tv"),
        ("dip", None, "style_weight=1", "no style term"),
        (None, None, "steps=-1", "steps cannot be -1"),
        (None, None, "steps=off", "steps cannot be False"),
        (None, None, "tv_weight=.nan", "finite"),
        (None, None, "scope=all", "no scope 'all'"),
        (None, None, "version=2", "Upgrade"),
        (None, None, "steps", "KEY=VALUE"),
        (None, None, "widths=[1", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(method, config, assignment, message):
    with pytest.raises(InputError, match=message):
        load_settings(method, config, parse_overrides([assignment]))


@pytest.mark.parametrize("version", ["1.0", '"1"', '"1.0"'])
def test_version_1_is_read_however_it_is_written(version):
    assert load_settings(overrides=parse_overrides([f"version={version}"])).version == 1


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(9))


@pytest.mark.parametrize(
    "text", [ALIASES, "seed: 2024-13-45", "seed: " + "[" * 3000 + "]" * 3000, "#" * 10**6], ids=len
)
def test_a_config_that_is_absurd_is_one_line(text, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.yaml is (not valid YAML|over 64 kB)"):
        load_settings(config=tmp_path / "mine.yaml")


def test_retired_keys_are_dropped_from_a_stored_config_and_refused_as_overrides(tmp_path):
    (tmp_path / "old.yaml").write_text("version: 1\noptimised_depth: 28\noptimised_pixels: 40000\n")
    assert load_settings(config=tmp_path / "old.yaml") == load_settings()
    with pytest.raises(InputError, match="Unknown setting 'optimised_depth'"):
        load_settings(overrides={"optimised_depth": 28})
