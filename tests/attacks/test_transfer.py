"""`fgnn flips` keeps what attacks on some models have found, and `attack=transfer` tries it."""

import numpy as np
import pytest
import torch

from fgnn.attacks.modification.transfer import add_flips, read_flips
from fgnn.errors import DataError

RUN = "run dataset.nodes=120 train.epochs=15 protocol=evasion"
BLOCK = "attack=prbcd attack.iterations=3 attack.block_size=500 attack.knows_labels=true"


def of(results, attack, **model):
    found = [x for x in results if x["config"]["attack"]["name"] == attack]
    return [x for x in found if model.items() <= x["config"]["model"].items()]


def test_a_model_meets_the_worst_stored_flips_within_its_budget(fgnn, output_dir, tmp_path):
    file = tmp_path / "flips.npz"
    made = fgnn(f"{RUN} -m model=gcn,sage {BLOCK} attack.rate=0.05,0.2 save.graph=true").results
    assert "4 sets" in fgnn("flips", output_dir, "--out", file).err
    done = fgnn(f"{RUN} -m model=gcn attack=transfer attack.file={file} attack.rate=0.1,0.2")
    own = {x["config"]["attack"]["rate"]: x for x in of(made, "prbcd", name="gcn")}
    met = {x["config"]["attack"]["rate"]: x for x in of(done.results, "transfer")}
    for rate, made_at in {0.1: 0.05, 0.2: 0.2}.items():
        told = met[rate]["perturbation"]
        left = {name.partition(",")[0]: x for name, x in told["members"].items()}
        assert set(left) == {"GCN", "GraphSAGE"}
        assert told["sees_test_labels"]
        # Its own flips do to the same model what they did when they were made.
        assert left["GCN"] == pytest.approx(own[made_at]["metrics"]["test_acc"], abs=1e-6)
        assert met[rate]["metrics"]["test_acc"] == pytest.approx(min(left.values()), abs=1e-6)
        assert 0 < told["spent"] <= own[made_at]["perturbation"]["budget"]
        assert any("a lower rate" in x for x in met[rate]["warnings"]) == (made_at < rate)

    other_split = fgnn(f"{RUN} model=gcn attack=transfer attack.file={file} dataset.split_seed=5")
    assert other_split.status == 1
    assert "no flips for this graph and split" in other_split.err

    # More flips make the run due again, but only if they are for its graph.
    add_flips(file, [(("elsewhere", 1, "GCN"), torch.tensor([[0], [1]]))])
    same = fgnn(f"{RUN} -m model=gcn attack=transfer attack.file={file} attack.rate=0.2").results
    assert len(of(same, "transfer")) == 2
    fgnn(f"{RUN} model=gat attack=random save.graph=true")
    fgnn("flips", output_dir, "--out", file)
    again = fgnn(f"{RUN} -m model=gcn attack=transfer attack.file={file} attack.rate=0.2").results
    assert sorted(len(x["perturbation"]["members"]) for x in of(again, "transfer")) == [2, 2, 3]


def test_runs_without_a_saved_graph_are_told_how_to_save_one(fgnn, output_dir, tmp_path):
    fgnn(f"{RUN} model=mlp attack=random")
    done = fgnn("flips", output_dir, "--out", tmp_path / "flips.npz")
    assert done.status == 1
    assert "save.graph=true" in done.err


@pytest.mark.parametrize("largest", [255, 256, 70_000])
def test_flips_come_back_as_they_were_stored(largest, tmp_path):
    first = {("a", 2, "my net, v=2"): torch.tensor([[0, 1], [largest, 2]])}
    second = {("b", 1, "GCN"): torch.tensor([[3], [4]])}
    for flips in (first, second):
        add_flips(tmp_path / "flips.npz", flips.items())
    torch.testing.assert_close(read_flips(tmp_path / "flips.npz"), first | second)
    torch.testing.assert_close(read_flips(tmp_path / "flips.npz", "b"), second)


def test_another_file_is_refused_and_left_whole(tmp_path):
    np.savez(tmp_path / "graph.npz", adj=np.eye(2))
    (tmp_path / "notes.npz").write_text("notes")
    for path in tmp_path / "graph.npz", tmp_path / "notes.npz":
        before = path.read_bytes()
        with pytest.raises(DataError, match="fgnn flips"):
            add_flips(path, [])
        assert path.read_bytes() == before
