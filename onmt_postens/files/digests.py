"""A short name for what files hold."""

import hashlib
from pathlib import Path


def content_digest(*paths: Path) -> str:
    """Stands for what the files hold, whatever they are called and wherever they are moved."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
            digest.update(b"\0%d" % stream.tell())
    return digest.hexdigest()[:24]
