import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from cerlab.core.archives import unpacked
from cerlab.core.errors import DataError, LimitError

TEXT = b"time,flow\n1,2\n"


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: zipped({"logs/a.csv": content, "__MACOSX/logs/._a.csv": b"x", "logs/": b""}),
    "tar": lambda content: tarred({"a.csv": content}),
    "gzip in zip": lambda content: zipped({"a.csv.gz": gzip.compress(content)}),
}


def contents(tmp_path, content, **options):
    (path := tmp_path / "data").write_bytes(content)
    with unpacked([path], **options) as members:
        return [member.path.read_bytes() for member in members]


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_whole_truncated_and_too_large(tmp_path, pack):
    assert contents(tmp_path, pack(TEXT)) == [TEXT]
    with pytest.raises(DataError, match=r"data.*damaged or truncated"):
        contents(tmp_path, pack(TEXT)[:-10])
    with pytest.raises(LimitError, match=r"data.*limit of 50,000 unpacked bytes"):
        contents(tmp_path, pack(TEXT * 10_000), limit=50_000)


def test_members_keep_their_names_and_are_removed_afterwards(tmp_path):
    (path := tmp_path / "logs.zip").write_bytes(zipped({"b/day.csv": b"b", "../day.csv": b"a"}))
    with unpacked([path]) as members:
        assert [member.name for member in members] == [f"{path}/../day.csv", f"{path}/b/day.csv"]
        assert [(member.path.name, member.path.read_text()) for member in members] == [("day.csv", c) for c in "ab"]
        assert members[0].path.resolve().parents[1] == members[1].path.resolve().parents[1]
    assert not any(member.path.exists() for member in members)


def test_plain_files_and_workbooks_stay_as_they_are(tmp_path):
    for content in (TEXT, zipped({"[Content_Types].xml": b"<a/>"})):
        assert contents(tmp_path, content) == [content]


def test_archives_that_are_not_unpacked(tmp_path):
    with pytest.raises(LimitError, match="deep in one another"):
        contents(tmp_path, gzip.compress(gzip.compress(gzip.compress(gzip.compress(TEXT)))))
    with pytest.raises(DataError, match="7-Zip"):
        contents(tmp_path, b"7z\xbc\xaf\x27\x1c")
    with pytest.raises(DataError, match="holds no file"):
        contents(tmp_path, zipped({"empty/": b""}))
