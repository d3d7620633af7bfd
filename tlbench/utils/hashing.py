"""Content digests of JSON-serialisable values."""

import hashlib
import json


def compute_digest(content: object) -> str:
    """Return 32 hexadecimal digits of the SHA-256 of `content` as JSON with sorted keys."""
    serialized = json.dumps(content, sort_keys=True, default=str)
    return hashlib.sha256(serialized.encode()).hexdigest()[:32]
