"""Runs commands of whichever OpenNMT-py is first on the path, in one process. They come as JSON on stdin."""

import importlib
import json
import sys

for name, *arguments in json.load(sys.stdin):
    sys.argv = [name, *arguments]
    importlib.import_module(f"onmt.bin.{name}").main()
