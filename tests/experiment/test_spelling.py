import pytest

from fgnn.experiment.config.spelling import in_config_terms

SECTIONS = {x: {} for x in ("model", "dataset", "protocol", "solver", "train")}
SECTIONS |= {"attack": {"rate": 1, "white_box": True, "steps": 2}, "defense": {"steps": 1, "k": 2}}


@pytest.mark.parametrize(
    ("library", "command_line"),
    [
        (
            "rate=2 is not allowed: lower `rate`.",
            "attack.rate=2 is not allowed: lower attack.rate.",
        ),
        ("Set white_box=False or k=None.", "Set attack.white_box=false or defense.k=null."),
        (
            "The model's steps=3, and a node's k=1",
            "The model's attack.steps=3, and a node's defense.k=1",
        ),
        ("Use SVD() or PRBCD(), not Mine().", "Use defense=svd or attack=prbcd, not Mine()."),
        ("The column 'rate=3', attack.rate=1, a/k=1 and cached=False",) * 2,
    ],
)
def test_arguments_become_config_keys(library, command_line):
    assert in_config_terms(library, SECTIONS) == command_line


def test_an_error_names_the_setting_of_the_component_that_raised_it(fgnn):
    """The attack has `steps` too."""
    defense = "defense=jaccard+adversarial_training defense.adversarial_training.steps=-1"
    done = fgnn(f"run attack=features {defense}")
    assert "error: defense.adversarial_training.steps=-1 is not allowed" in done.err
