"""A small fleet, plant and home, and a stand-in for a notebook's kernel that runs cells on them."""

import linecache
import uuid
import warnings
from datetime import timedelta
from types import SimpleNamespace

import nbformat
import polars as pl

from cerlab import topk, views
from cerlab.ontology import Barrier, Mapping, Ontology
from cerlab.views.workbench.keeping import place
from tests.views.cases import NOON, drives, oven

RULE = "\nthreshold(crawl, 82).\nslow when speed_kmh < crawl.\n"


def vans(top=100):
    return drives(["van-1", "van-2"], speeds=(80, 85, 95, top, 91, 85, 80))


def plant(lowest=4.0):
    """An inlet whose pH dips for two hours."""
    times = [NOON + timedelta(minutes=10 * step) for step in range(60)]
    ph = [(lowest if 20 <= step < 32 else 7.2) + step % 3 / 50 for step in range(60)]
    inlet = Barrier("inlet", "Inlet", {"acidity": "pH"})
    with warnings.catch_warnings(action="ignore"):
        return (
            Ontology.read().with_plant("works", inlet).recognize(Mapping(pl.DataFrame({"time": times, "acidity": ph})))
        )


def home(last="cup"):
    """Ada makes tea, and Bo washes."""
    stages = {"event": ["tea", "tea", "wash"], "position": [1, 2, 1], "primitive": ["kettle", "cup", "soap"]}
    catalog = topk.Catalog.build(pl.DataFrame(stages).with_columns(importance=1, weight=pl.Series([0.5, 0.5, 1])))
    times = [NOON + timedelta(seconds=second) for second in (0, 10, 100, 200)]
    reads = {"time": times, "entity": ["Ada", "Ada", "Bo", "Ada"], "primitive": ["kettle", "cup", "soap", last]}
    return topk.recognize(catalog, pl.DataFrame(reads), window="30s", step="5s")


class Kernel:
    """Runs cells as JupyterLab has them run. Whatever a test does between them is done as if with the controls."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch, self._request = folder, monkeypatch, {}
        self.user_global_ns = {}
        self.kernel = SimpleNamespace(get_parent=lambda: self._request)
        monkeypatch.setattr(place, "get_ipython", lambda: self)
        monkeypatch.setenv("JUPYTER_DATA_DIR", str(folder / "jupyter"))
        monkeypatch.chdir(folder)

    def run(self, code, cell="one", notebook="trips"):
        """The variables after a cell has run in a new kernel. Its notebook is saved with that cell."""
        path = self.folder / f"{notebook}.ipynb"
        if not path.exists():
            nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code, id=cell)]), path)
        self._monkeypatch.setenv("JPY_SESSION_NAME", str(path))
        name = f"<cell {uuid.uuid4()}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        self.user_global_ns = {"views": views, "vans": vans, "plant": plant, "home": home, "oven": oven}
        self._request = {"header": {"msg_id": name}, "metadata": {"cellId": cell}}
        try:
            exec(compile(code, name, "exec"), self.user_global_ns)
        finally:
            self._request = {}
        return self.user_global_ns

    def explore(self, arguments, **where):
        return self.run(f"bench = views.explore({arguments})", **where)["bench"]

    @property
    def files(self):
        return sorted(self.folder.glob("workbenches/*/*.json"))
