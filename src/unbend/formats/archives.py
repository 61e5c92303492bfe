"""The members of tar and zip archives, read in place. Nothing is unpacked to disk."""

import struct
import tarfile
import zipfile
from pathlib import Path

from unbend.formats.binary import Stretch
from unbend.formats.limits import MAX_ENTRIES, MAX_UNPACKED, parsing, require_at_most


def tar_members(path: Path) -> dict[str, Stretch]:
    """The regular files of a tar archive. Those of a compressed one are held in memory."""
    members, whole = {}, Stretch.whole(path)
    with parsing("tar archive"), path.open("rb") as file, tarfile.open(fileobj=file) as archive:
        for count, member in enumerate(archive, 1):
            require_at_most(count, MAX_ENTRIES, "or more members")
            if archive.fileobj is not file:
                require_at_most(member.offset + member.size, MAX_UNPACKED, "bytes once unpacked")
            if not member.isreg() or member.issparse():
                continue
            if archive.fileobj is file:
                members[member.name] = whole.part(member.offset_data, member.size)
            elif content := archive.extractfile(member):
                members[member.name] = Stretch.whole(content.read())
    return members


def zip_members(path: Path) -> dict[str, Stretch]:
    """The files of a zip archive. Compressed ones are held in memory."""
    members, whole = {}, Stretch.whole(path)
    with parsing("zip archive"), zipfile.ZipFile(path) as archive:
        require_at_most(len(archive.infolist()), MAX_ENTRIES, "members")
        packed = sum(member.file_size for member in archive.infolist() if member.compress_type)
        require_at_most(packed, MAX_UNPACKED, "bytes once unpacked")
        for member in archive.infolist():
            with archive.open(member) as content:
                if member.compress_type != zipfile.ZIP_STORED:
                    members[member.filename] = Stretch.whole(content.read(member.file_size))
                    continue
            # The data follow a local header: 30 bytes that end in the lengths of two more fields.
            lengths = struct.unpack("<HH", whole.part(member.header_offset + 26, 4).header())
            start = member.header_offset + 30 + sum(lengths)
            members[member.filename] = whole.part(start, member.file_size)
    return members
