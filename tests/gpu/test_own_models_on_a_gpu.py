"""A user's attributes, transform and direction follow the model to the card."""

import pytest

import fgnn
from fgnn.attacks import PRBCD, RandomFlips
from tests.fixtures import owners

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.mark.parametrize("name", ["transformer", "gcn_norm", "directed_weights", "built_in"])
def test_the_card_gives_the_owners_accuracy(name, gpu):
    case = owners.CASES[name]
    data = case.data(owners.plain())
    model = fgnn.train(case.build, data, transform=case.transform, epochs=8, device=gpu)
    attack = RandomFlips(0.3) if name == "transformer" else PRBCD(0.2, block_size=400, iterations=2)
    result = fgnn.attack(model, data, attack, transform=case.transform, device=gpu)
    is_right = case.output(model, result.data).argmax(1) == data.y
    assert result.accuracy == pytest.approx(float(is_right[data.test_mask].double().mean()))
