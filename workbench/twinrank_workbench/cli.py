"""The `twinrank` command. Only the chosen command's module is imported, so it starts fast."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from twinrank.errors import BackendUnavailable, TwinrankError

COMMANDS = {
    "demo": "index a bundled sample and show searches on it",
    "index": "add or update files and folders",
    "delete": "remove documents",
    "search": "run one query",
    "why": "say where a document was lost",
    "eval": "score dense, BM25 and fused ranking on judged queries",
    "tune": "find better ranking settings and save them as a profile",
    "review": "find the searches that went badly in rank logs",
    "serve": "run the API and the inspector page on loopback",
    "doctor": "check the set-up and say how to fix it",
    "reindex": "rebuild the BM25 index, without its dead copies",
}


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="twinrank", description="Hybrid search, fused by reciprocal rank.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if name == chosen:
            module = importlib.import_module(f"twinrank_workbench.commands.{name}")
            command.description = module.__doc__
            _add_common(command)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        default=os.environ.get("TWINRANK_TARGET") or None,
        help="a folder (default .twinrank), aws, stack:NAME, or the API's https:// address",
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON value")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0, 1 if the work failed in whole or part, or 2 for bad input or settings."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows cannot encode most scripts
    try:
        args = _parser(argv[0] if argv else None).parse_args(argv)
        return int(args.run(args))
    except ModuleNotFoundError as error:
        return _fail(f'{error}; install twinrank with its extra: pip install ".[workbench]"', 2)
    except BackendUnavailable as error:
        return _fail(f"{error} {error.detail}".strip(), 1)
    except TwinrankError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the final flush fails too
        return 1
    except OSError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return 130


def _fail(message: str, status: int) -> int:
    from twinrank_workbench.terminal import printable

    print(f"twinrank: {printable(message)}", file=sys.stderr)
    return status
