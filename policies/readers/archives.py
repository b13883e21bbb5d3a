"""Zip archives, with a limit on what they may unpack to."""

import io
import zipfile

from fewpix import FewpixError

SIZE_LIMIT = 1 << 30


def open_archive(content: bytes) -> zipfile.ZipFile:
    """The archive, if it is whole and within the limit. zipfile never reads past a member's stated size."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        raise FewpixError("It is a zip archive that is cut off or damaged. Copy or download it again.") from None
    size = sum(member.file_size for member in archive.infolist())
    if size > SIZE_LIMIT:
        raise FewpixError(f"It unpacks to {size / 2**20:,.0f} MiB, past the limit of {SIZE_LIMIT >> 20:,} MiB.")
    return archive
