import pytest

from cerlab import CerlabError
from cerlab.core.files import find_files, replacing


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
