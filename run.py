"""The same as `fgnn run`."""

import sys

from fgnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
