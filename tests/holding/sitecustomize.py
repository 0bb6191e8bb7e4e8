"""Python runs this at the start of each process that has a `Hold`'s environment."""

import fnmatch
import itertools
import json
import os
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["HOLD_FOLDER"])
RULE = FOLDER / "rule"
matches = itertools.count()


def hold(event, arguments):
    if event not in ("open", "os.rename"):
        return
    path = str(arguments[event == "os.rename"])
    if not path.endswith((".pt", ".jsonl", ".json")):
        return
    try:
        rule = json.loads(RULE.read_text())
    except FileNotFoundError:
        return
    applies = event == rule["event"] and os.getppid() != rule["spared_parent"]
    if applies and fnmatch.fnmatch(path, rule["pattern"]) and next(matches) >= rule["after"]:
        (FOLDER / f"{os.getpid()}.held").touch()
        while RULE.exists():
            time.sleep(0.02)


sys.addaudithook(hold)
