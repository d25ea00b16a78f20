"""Check the set-up, and say how to fix what is wrong. It changes nothing, and embeds one short text.

  twinrank doctor
  twinrank doctor --target stack:twinrank

Exits with 1 if a check fails.
"""

import argparse
from dataclasses import asdict

from twinrank.doctor import failure
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank_workbench import terminal
from twinrank_workbench.targets import open_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the common options."""


def run(args: argparse.Namespace) -> int:
    try:
        reply = open_target(args.target).call({"operation": "doctor"})
    except (Misconfigured, BackendUnavailable) as error:
        reply = {"ok": False, "findings": [asdict(failure("target", error))]}
    if args.json:
        terminal.print_json(reply)
    else:
        width = max(len(finding["check"]) for finding in reply["findings"])
        for finding in reply["findings"]:
            mark = "ok  " if finding["ok"] else "FAIL"
            print(f"{mark}  {finding['check']:{width}}  {terminal.one_line(finding['message'], 1000)}")
            if finding["fix"] and not finding["ok"]:
                print(f"      {'':{width}}  Fix: {terminal.one_line(finding['fix'], 1000)}")
    return 0 if reply["ok"] else 1
