#!/usr/bin/env python
"""The same program as the installed `auction-recs`."""

import os
from pathlib import Path

from auction_recs.cli import main

if __name__ == "__main__":
    # The processes that it starts must run this checkout too, installed or not.
    search_path = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    main()
