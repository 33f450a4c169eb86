"""`python -m fgnn` is the same as `fgnn`."""

import sys

from fgnn.cli import main

sys.exit(main())
