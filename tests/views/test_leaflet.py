import shutil

import pytest

import cerlab
from cerlab import views
from cerlab.views.maps import leaflet
from tests.views.cases import drives


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the installed files, which the views read in their place."""
    copy = shutil.copytree(leaflet._folder(), tmp_path / "leaflet")
    monkeypatch.setattr(leaflet, "_folder", lambda: copy)
    return copy


def test_the_installed_files_are_leaflets_own(folder):
    assert f"Leaflet {leaflet.VERSION}" in views.route_map(drives()).get_root().render()


@pytest.mark.parametrize("name", ["leaflet.js", "leaflet.css", "images/layers.png", "images/marker-shadow.png"])
def test_a_changed_file_is_put_into_no_page(folder, name, tmp_path):
    (folder / name).write_bytes((folder / name).read_bytes() + b" ")
    for thing in (views.route_map(drives()), drives()):
        with pytest.raises(cerlab.CerlabError, match=r"is not the file that Leaflet 1\.9\.4 published"):
            views.save(thing, tmp_path / "a.html")
    assert not (tmp_path / "a.html").exists()


def test_the_workbench_refuses_a_changed_or_missing_script(folder):
    (folder / "leaflet.js").write_text("changed")
    with pytest.raises(cerlab.CerlabError, match=r"leaflet\.js is not the file"):
        views.explore(drives())
    (folder / "leaflet.js").unlink()
    with pytest.raises(cerlab.CerlabError, match="Reinstall"):
        views.explore(drives())
