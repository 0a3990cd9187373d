"""Maps a 5 GB file and hashes it. The file is sparse and temporary, so it takes no room on the disk."""

import hashlib
import mmap
import tempfile

with tempfile.TemporaryFile(dir="/var/tmp") as file:
    file.truncate(5_000_000_000)
    print(hashlib.sha1(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)).hexdigest())
