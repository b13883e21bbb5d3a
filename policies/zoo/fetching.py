"""Finds a zoo agent's file: in the user's folder, in the cache, or on GitHub. Its hash is checked every time.

A failed download is tried twice more.
"""

import hashlib
import os
from pathlib import Path, PurePosixPath

from fewpix import FewpixError
from fewpix.plugin import one_line

from . import Agent

GITHUB = "https://raw.githubusercontent.com"
RETRIES = 2


def fetch(agent: Agent) -> Path:
    """Return the path of a zoo agent's verified checkpoint, downloading it if necessary."""
    file = agent.file or agent.name + PurePosixPath(agent.path).suffix
    folder = os.environ.get("FEWPIX_CHECKPOINTS")
    if folder and (local := Path(folder, file).expanduser()).is_file():
        if not _is_intact(local, agent):
            raise FewpixError(f"{local} is not that agent's file: its hash differs. Replace it or move it away.")
        return local
    import pooch

    cache = Path(os.environ.get("FEWPIX_CACHE") or pooch.os_cache("fewpix")).expanduser()
    cached = cache / f"{agent.git_blob_sha1[:12]}-{PurePosixPath(file).name}"
    if cached.is_file() and _is_intact(cached, agent):
        return cached
    url = f"{os.environ.get('FEWPIX_ZOO_URL', GITHUB).rstrip('/')}/{agent.repository}/{agent.commit}/{agent.path}"

    def download(url: str, temporary: str, _: object) -> None:
        """pooch moves the file into the cache only if this returns. It has no check of its own for git's ids."""
        pooch.HTTPDownloader(progressbar=True, timeout=30)(url, temporary, None)
        if not _is_intact(Path(temporary), agent):
            raise ValueError("what arrived is not that agent's file: its hash differs")

    try:
        cached.unlink(missing_ok=True)
        known = agent.sha256 and f"sha256:{agent.sha256}"
        store = pooch.Pooch(cache, "", {cached.name: known}, {cached.name: url}, retry_if_failed=RETRIES)
        return Path(store.fetch(cached.name, downloader=download))
    except (OSError, ValueError) as error:
        raise FewpixError(
            f"Downloading {url} failed ({one_line(error)}). Try again, or fetch it elsewhere and put it at {file} "
            "in a folder named by FEWPIX_CHECKPOINTS."
        ) from error


def _is_intact(path: Path, agent: Agent) -> bool:
    content = path.read_bytes()
    if agent.sha256 is not None:
        return hashlib.sha256(content).hexdigest() == agent.sha256
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == agent.git_blob_sha1
