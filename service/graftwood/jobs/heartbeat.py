"""The file that a worker touches while it listens to the broker, for its health check to read."""

import hashlib
import socket
import time
from pathlib import Path

from graftwood.jobs.compile_lock import cache_folder
from graftwood.settings import Settings


def heartbeat_file(settings: Settings) -> Path:
    """The heartbeat file's path. It differs by host and deployment, which may share a cache."""
    identity = repr((socket.gethostname(), settings.database_url, settings.broker_url))
    return cache_folder() / "workers" / hashlib.sha256(identity.encode()).hexdigest()[:16]


def is_beating(settings: Settings) -> bool:
    """Whether a worker on this host has touched its file within one lease."""
    try:
        return time.time() - heartbeat_file(settings).stat().st_mtime < settings.lease_seconds
    except OSError:
        return False
