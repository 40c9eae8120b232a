import pytest

from cerlab import CerlabError
from cerlab.core.files import FileKind, find_files, read_head, replacing


def test_files_are_found_once_and_hidden_copies_are_passed_over(tmp_path):
    for name in ("a[1]/x.csv", "a[1]/.stale/x.csv", "a[1]/y.idx"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    folder = tmp_path / "a[1]"
    found = find_files([folder, folder / "x.csv"], in_folder="**/*", wanted=lambda file: file.suffix != ".idx")
    assert found == [folder / "x.csv"]
    with pytest.raises(CerlabError, match="is a folder"):
        find_files(folder)
    with pytest.raises(CerlabError, match=r"Did you mean 'x\.csv'"):
        find_files(folder / "xx.csv")


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"", FileKind.EMPTY),
        (b"\n", FileKind.OTHER),
        (b"BZh,time\n", FileKind.OTHER),
        (b"BZh91AY", FileKind.COMPRESSED),
        (b"CDF\x05", FileKind.CLASSIC_NETCDF),
        (b"PAR1", FileKind.PARQUET),
        (b'\xef\xbb\xbf\n{"type"', FileKind.JSON_OBJECT),
        (b'<?xml version="1.0"?>\n<kml>', FileKind.KML),
        (b"note\n<kml>", FileKind.OTHER),
    ],
)
def test_the_first_bytes_tell_the_kind_of_a_file(tmp_path, content, kind):
    (tmp_path / "data.csv").write_bytes(content)
    assert FileKind.of(read_head(tmp_path / "data.csv")) is kind


def test_a_missing_file_names_the_folder_searched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CerlabError) as missing:
        find_files("trips.csv")
    assert str(missing.value) == f"There is no file trips.csv. The folder searched was {tmp_path}."
    with pytest.raises(CerlabError) as missing:
        find_files("data/trips.csv")
    assert f"The folder {tmp_path / 'data'} does not exist." in str(missing.value)
