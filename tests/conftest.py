import importlib.util
import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

import ecotope as et

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("ECOTOPE_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def cases():
    """The public data and cases with known answers, which are kept outside the repository."""
    if not (SHARED / "cases.py").exists():
        pytest.skip(f"the public data is not in {SHARED}; set ECOTOPE_SHARED")
    spec = importlib.util.spec_from_file_location("cases", SHARED / "cases.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def cells():
    return et.datasets.simulate_cells(6000)


@pytest.fixture(scope="session")
def _fitted_cells():
    cells = et.datasets.simulate_cells(8000, n_images=3)
    et.tl.topics(cells, n_topics=4, library_key="image")
    return cells


@pytest.fixture
def fitted_cells(_fitted_cells):
    return _fitted_cells.copy()


@pytest.fixture
def spots():
    return et.datasets.simulate_spots(14, n_types=3, n_genes=80, n_communities=4)


@pytest.fixture(scope="session")
def _fitted_spots():
    spots = et.datasets.simulate_spots(40, n_types=3, n_genes=300, n_communities=5, n_programs=2, bleed=0.25)
    et.pp.correct_bleed(spots)
    et.pp.select_genes(spots, n_genes=270)
    et.tl.deconvolve(spots, n_types=3)
    et.tl.marker_genes(spots)
    et.tl.communities(spots)
    et.tl.spatial_programs(spots)
    return spots


@pytest.fixture
def fitted_spots(_fitted_spots):
    """A slide with an empty margin, taken through every tool."""
    return _fitted_spots.copy()
