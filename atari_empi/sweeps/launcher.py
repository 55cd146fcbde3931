"""`python SWEEP/frozen-code COMMAND` is atari-empi, as the newest copy in that folder has it."""

import sys
from pathlib import Path

if __name__ == "__main__":
    copies = Path(__file__).resolve().parent
    newest = max(int(path.name) for path in copies.iterdir() if path.name.isdecimal())
    sys.path.insert(0, str(copies / str(newest)))

    from atari_empi.cli import main

    sys.exit(main())
