import pytest
import torch
from torch_geometric.nn.models import GCN

import fgnn as package
from fgnn.attacks.modification import deeprobust
from fgnn.errors import DataError, SettingError

RUN = "run dataset.nodes=200 train.epochs=8 save.model=true save.graph=true"


def accuracy(model, data):
    predicted = model(data.x, data.edge_index, data.edge_weight).argmax(1)
    return (predicted == data.y)[data.test_mask].double().mean().item()


@pytest.mark.parametrize(
    "settings",
    [
        "model=f_graphbel attack=dice attack.rate=0.3",
        "model=st_sparse_gcn attack=features attack.steps=2 attack.epsilon=0.2",
        "model=f_grand defense=gnnguard attack=pgd_gia attack.steps=5 attack.white_box=true",
    ],
)
def test_the_saved_model_on_the_saved_graph_gives_the_recorded_accuracy(settings, fgnn, output_dir):
    result = fgnn(f"{RUN} {settings}").result
    (folder,) = output_dir.glob("runs/*")
    data = package.load_graph(folder / "result.json")
    assert accuracy(package.load_model(folder), data) == pytest.approx(
        result["metrics"]["test_acc"]
    )
    assert data.num_nodes == 200 + result["perturbation"].get("nodes", 0)


def test_deeprobust_reads_the_graph(fgnn, output_dir):
    fgnn(f"{RUN} model=gcn attack=random")
    (path,) = output_dir.glob("runs/*/graph.npz")
    reader = deeprobust.load("data").Dataset
    adjacency, features, labels = reader.load_npz(None, str(path))
    data = package.load_graph(path)
    assert adjacency.nnz == adjacency[*data.edge_index.numpy()].sum() == data.num_edges
    assert (features.toarray() == data.x.numpy()).all()
    assert (labels == data.y.numpy()).all()


def test_a_file_cannot_choose_the_code_that_runs(fgnn, output_dir):
    done = fgnn(
        f"{RUN} model=custom model._target_=torch_geometric.nn.models.GCN",
        *("+model.hidden_channels=8", "+model.num_layers=2"),
    )
    (path,) = output_dir.glob("runs/*/model.pt")
    found = accuracy(package.load_model(path, GCN), package.load_graph(path))
    assert found == pytest.approx(done.result["metrics"]["test_acc"])
    content = torch.load(path)
    for target in ("torch_geometric.nn.models.GCN", "fgnn.storage.os.getcwd"):
        content["config"]["model"]["_target_"] = target
        torch.save(content, path)
        with pytest.raises(SettingError, match="Import that class"):
            package.load_model(path)


def test_a_sweep_repeats_a_finished_run_only_for_files_that_it_lacks(fgnn, output_dir):
    sweep = "run -m dataset.nodes=200 train.epochs=2 model=gcn seed=0"
    fgnn(sweep)
    (folder,) = output_dir.glob("runs/*")
    with pytest.raises(DataError, match=r"save\.model=true"):
        package.load_model(folder)
    assert "1 done, 0 skipped" in fgnn(sweep, "save.model=true").err
    assert "0 done, 1 skipped" in fgnn(sweep, "save.model=true").err
    (folder / "model.pt").write_bytes((folder / "model.pt").read_bytes()[:500])
    with pytest.raises(DataError, match="damaged"):
        package.load_model(folder)
