"""The published files: where they come from, and how they are fetched and checked."""

import hashlib
import os
from functools import cache
from pathlib import Path, PurePosixPath

from filelock import FileLock

from fgnn.console import say
from fgnn.errors import DataError
from fgnn.storage import cache_folder

HOST = "https://raw.githubusercontent.com"
_METATTACK = "danielzuegner/gnn-meta-attack/982d900d05f19f0bd061b8d4988310bd7baa5f91"
_PRO_GNN = "ChandlerBang/Pro-GNN/90e11956bf8145dc2ff441fc9923bc95b535f289"
_PLATONOV = "yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318"
ORIGINS = {
    "gnn-meta-attack": f"{_METATTACK}/data",
    "planetoid": "kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data",
    "prognn/splits": f"{_PRO_GNN}/splits",
    "prognn/meta": f"{_PRO_GNN}/meta",
    "prognn/nettack": f"{_PRO_GNN}/nettack",
    "heterophilous": f"{_PLATONOV}/data",
    "amazon": "shchur/gnn-benchmark/1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz",
    "tu": "bknyaz/graph_nn/72eaa1c6bd70a90fde772ad4a21049ccd6bc97a2/data",
}
TU = {x.lower(): f"tu/{x}.zip" for x in ("MUTAG", "Mutagenicity", "NCI1", "PROTEINS")}
COMPUTERS = "amazon/amazon_electronics_computers.npz"
HETEROPHILOUS = {
    **{name: f"heterophilous/{name}_filtered.npz" for name in ("chameleon", "squirrel")},
    **{name: f"heterophilous/{name}.npz" for name in ("actor", "minesweeper", "tolokers")},
}
# The download is known by its git blob id, and checksums.txt has a re-saved copy of its arrays.
BLOB_IDS = {COMPUTERS: "8120e4148a330b3fafe37c4476823302d9d834b9"}
PUBLISHED_RATES = (0.05, 0.1, 0.15, 0.2, 0.25)
NETTACK_FLIPS = (1, 2, 3, 4, 5)
TIMEOUT_SECONDS = 15
RETRIES = 2


@cache
def checksums() -> dict[str, str]:
    """The SHA-256 of each file, by its name below the data folder."""
    lines = Path(__file__).with_name("checksums.txt").read_text().splitlines()
    return {name: digest for digest, name in map(str.split, lines)}


def split_file(dataset: str) -> str:
    """The name of the file with Pro-GNN's split."""
    return f"prognn/splits/{dataset}_prognn_splits.json"


def metattack_file(dataset: str, rate: float) -> str:
    """The name of the file with Pro-GNN's graph after Metattack at `rate`."""
    return f"prognn/meta/{dataset}_meta_adj_{rate}.npz"


def nettack_file(dataset: str, flips: int) -> str:
    """The name of the file with Pro-GNN's graph after so many `flips` at each target."""
    return f"prognn/nettack/{dataset}_nettack_adj_{flips}.0.npz"


def nettack_nodes_file(dataset: str) -> str:
    """The name of the file with the targets and the split of those graphs."""
    return f"prognn/nettack/{dataset}_nettacked_nodes.json"


def with_published_attacks() -> list[str]:
    """The datasets of which Pro-GNN published attacked graphs."""
    return [x for x in catalogue() if metattack_file(x, PUBLISHED_RATES[0]) in checksums()]


def planetoid_files(dataset: str) -> list[str]:
    """The names of the files of Planetoid's version, if there is one."""
    return [name for name in checksums() if name.startswith(f"planetoid/ind.{dataset}.")]


def graph_files(dataset: str) -> list[str]:
    """The files from which the largest component is taken."""
    name = COMPUTERS if dataset == "computers" else f"gnn-meta-attack/{dataset}.npz"
    return [name] if name in checksums() else planetoid_files(dataset)


def catalogue() -> dict[str, list[str]]:
    """Each dataset of the two papers, with all its files."""
    splits = [PurePosixPath(name).name for name in checksums() if name.startswith("prognn/splits")]
    files = {"computers": [COMPUTERS]}
    for dataset in (name.removesuffix("_prognn_splits.json") for name in splits):
        graphs = dict.fromkeys(graph_files(dataset) + planetoid_files(dataset))
        attacked = (metattack_file(dataset, rate) for rate in PUBLISHED_RATES)
        files[dataset] = [*graphs, split_file(dataset), *attacked]
    return dict(sorted(files.items()))


def all_files() -> dict[str, list[str]]:
    """Each published dataset with its files, and under `nettack` the Nettack graphs of all."""
    others = {dataset: [name] for dataset, name in (HETEROPHILOUS | TU).items()}
    nettack = [name for name in checksums() if name.startswith("prognn/nettack/")]
    return catalogue() | others | {"nettack": nettack}


def address(name: str) -> str:
    """The pinned address of a file. `FGNN_MIRROR` replaces the host."""
    path = PurePosixPath(name)
    host = os.environ.get("FGNN_MIRROR") or HOST
    return f"{host.rstrip('/')}/{ORIGINS[str(path.parent)]}/{path.name}"


def find(name: str) -> Path | None:
    """The checked file in `FGNN_DATA` or else in the cache, if either has it."""
    if folder := os.environ.get("FGNN_DATA"):
        path = Path(folder).expanduser() / name
        if path.is_file():
            if not _matches(name, path):
                raise DataError(
                    f"{path} is not the published file: its checksum differs. "
                    f"Replace it with {address(name)}, or move it away."
                )
            return path
    path = _cached(name)
    return path if path.is_file() and _matches(name, path) else None


def fetch(name: str) -> Path:
    """The checked file, downloaded first if it is not here."""
    if path := find(name):
        return path
    with FileLock(cache_folder() / "download.lock"):
        return find(name) or _download(name)  # another worker may have been first


def _cached(name: str) -> Path:
    return cache_folder() / "data" / name


def _matches(name: str, path: Path) -> bool:
    import pooch

    if pooch.file_hash(path) == checksums()[name]:
        return True
    return name in BLOB_IDS and _blob_id(path.read_bytes()) == BLOB_IDS[name]


def _blob_id(content: bytes) -> str:
    """What `git hash-object` gives, which is no hash that pooch knows."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _download(name: str) -> Path:
    """Download into the cache. pooch checks the hash, and tries again after a fault."""
    import pooch
    import requests

    def attempt(url: str, output: str, _: object) -> None:
        say(f"Downloading {name}")
        os.remove(output)  # pooch has made it for its owner alone, and a cache may be shared
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)(url, output, None)
        if Path(output).read_bytes().lstrip().startswith(b"<"):
            raise _failure(name, "the server sent an HTML page, perhaps a proxy's or a login page")
        if name in BLOB_IDS and not _matches(name, Path(output)):
            raise ValueError("another git blob id")

    pooch.get_logger().setLevel("WARNING")
    store = pooch.create(
        cache_folder() / "data",
        HOST,
        registry=checksums() | dict.fromkeys(BLOB_IDS),
        urls={name: address(name)},
        retry_if_failed=RETRIES,
    )
    try:
        _cached(name).unlink(missing_ok=True)  # it is damaged; pooch keeps one without a hash
        return Path(store.fetch(name, downloader=attempt))
    except requests.HTTPError as error:
        raise _failure(name, f"the server answered {error.response.status_code}") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise _failure(name, "the download was cut short") from error
    except requests.RequestException as error:
        raise _failure(name, f"the network failed ({type(error).__name__})") from error
    except OSError as error:
        raise _failure(name, f"the cache cannot be written ({error.strerror or error})") from error
    except ValueError as error:
        raise _failure(name, "its checksum is wrong, so it was cut short or altered") from error


def _failure(name: str, cause: str) -> DataError:
    folder = os.environ.get("FGNN_DATA")
    searched = f" It is not in FGNN_DATA={folder} either." if folder else ""
    return DataError(
        f"Cannot download {name}: {cause}.{searched}\n"
        f"Try again, or get {address(name)}\nand put it in {_cached(name).parent}"
    )
