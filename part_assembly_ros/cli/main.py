"""The entry point. Each command imports its heavy libraries only when it runs, so that --help is instant."""

from __future__ import annotations

import argparse
import sys

from ..errors import InputError
from . import assemble, evaluate, train


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="part-assembly", description="Work out how loose parts fit together.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in assemble, evaluate, train:
        name = command.__name__.rpartition(".")[2]
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.declare(subparser)
        subparser.set_defaults(run=command.run)
    words = sys.argv[1:] if words is None else words
    if words and words[0] in commands.choices:  # files may come before, between or after the flags
        arguments = commands.choices[words[0]].parse_intermixed_args(words[1:])
    else:
        arguments = parser.parse_args(words)
    try:
        arguments.run(arguments)
    except (InputError, OSError) as error:
        print(f"part-assembly: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
