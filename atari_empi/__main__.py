import sys

from atari_empi.cli import main

sys.exit(main())
