"""Checking the settings of a topic fit, and filling in those that come from the data."""

from typing import Any

from ecotope._data import checks
from ecotope.models.topics import regions
from ecotope.models.topics.fit import Cohort
from ecotope.models.topics.settings import Settings

MAX_TOPICS = 128
_WHOLE = {
    "n_neighbors": (1, 32),
    "anchors_per_square": (1, 100),
    "n_chains": (1, 1000),
    "n_starts": (0, 10_000),
    "start_steps": (1, None),
    "burn_in": (0, None),
    "n_draws": (4, 10_000),
    "thin": (1, None),
    "max_sweeps": (1, None),
}


def topic_settings(cohort: Cohort, n_topics: int, **given: Any) -> Settings:
    n_topics = checks.whole("n_topics", n_topics, 2, MAX_TOPICS)
    if len(cohort.types) < 2 * n_topics:
        raise ValueError(f"{len(cohort.types)} labelled cells are too few for {n_topics} topics. Lower `n_topics`.")
    values: dict[str, Any] = {
        name: checks.whole(name, value, *_WHOLE[name]) if name in _WHOLE else checks.positive(name, value)
        for name, value in given.items()
        if value is not None
    }
    if "region_radius" not in values:
        values["region_radius"] = regions.default_radius(cohort.positions, cohort.images, n_topics)
    values.setdefault("length_scale", regions.LENGTH_SCALE_IN_RADII * values["region_radius"])
    values.setdefault("z_thickness", 2 * values["region_radius"])
    return Settings(n_topics, **values)
