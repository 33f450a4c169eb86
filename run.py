"""The same as `fgnn run`. Hydra completes a script's arguments only if it says @hydra.main."""

import sys

from fgnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
