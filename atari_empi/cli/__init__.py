"""The `atari-empi` command: flags, signals, progress and wiring."""

import sys
from collections.abc import Sequence

from atari_empi.errors import UserError
from atari_empi.runs.stopping import StopRequest

EXIT_REFUSED = 2
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Before any other import: until there is a handler, SLURM's warning signal is fatal.
    should_stop = StopRequest() if words[:1] in (["train"], ["work"]) else None

    from atari_empi.cli import commands, output

    output.show_log_messages()
    try:
        arguments = commands.parse(words)
        arguments.should_stop = should_stop
        return arguments.run(arguments)
    except (UserError, OSError) as error:
        print(f"atari-empi: {error}", file=sys.stderr)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
