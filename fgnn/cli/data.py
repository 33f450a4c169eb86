"""`fgnn data`: list the published files, or download them ahead of time."""

import argparse

from fgnn.errors import check_choice
from fgnn.storage import cache_folder


def add_arguments(data: argparse.ArgumentParser) -> None:
    """Add the actions `list` and `fetch` to the command's parser."""
    actions = data.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="say which files are here").set_defaults(command=_list_data)
    fetch = actions.add_parser("fetch", help="download graphs, splits and published attacks")
    fetch.add_argument("datasets", nargs="*", metavar="DATASET", help="by default, all")
    fetch.set_defaults(command=_fetch_data)


def _list_data(options: argparse.Namespace) -> None:
    from fgnn.data import sources

    print(f"{'synthetic':<12} generated; needs no file")
    for dataset, files in sources.all_files().items():
        here = sum(sources.find(name) is not None for name in files)
        print(f"{dataset:<12} {here} of {len(files)} files are here")
    print(f"Downloads go to {cache_folder() / 'data'}")


def _fetch_data(options: argparse.Namespace) -> None:
    from fgnn.data import sources

    catalogue = sources.all_files()
    for dataset in options.datasets:
        check_choice("dataset", dataset, catalogue)
    for dataset in options.datasets or catalogue:
        for name in catalogue[dataset]:
            print(sources.fetch(name))
