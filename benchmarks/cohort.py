"""Joint fits, topics of spots, projection, comparisons and structures."""

import numpy as np
import pandas as pd
from anndata import AnnData
from common import SEEDS, cases, main, show
from sklearn.metrics import adjusted_rand_score

import ecotope as et


def joint():
    errors = []
    for seed, effect in [(seed, effect) for seed in SEEDS[:3] for effect in (0, 0.3)]:
        slides = et.datasets.simulate_spots(
            20, n_types=5, n_genes=500, n_communities=10, n_slides=8, slide_effect=effect, rng=seed
        )
        et.tl.deconvolve(slides, n_types=5, library_key="slide")
        errors.append(cases.score_deconvolution(slides, slides.obsm["deconv_proportions"])["rmse"])
    show("8 slides: rmse without effects", errors[::2])
    show("with depth and gene effects, as a multiple", np.divide(errors[1::2], errors[::2]), "x")


def spleen():
    cells = cases.load("cells_codex_spleen")
    et.tl.topics(cells, n_topics=4, library_key="image", rng=SEEDS[0])
    side = 2 * cells.uns["topic"]["params"]["region_radius"] * np.sqrt(15 / 95)
    keys = np.column_stack([cells.obs["image"].cat.codes, cells.obsm["spatial"] // side])
    places, home = np.unique(keys, axis=0, return_inverse=True)
    spots = AnnData(obs=pd.DataFrame({"image": places[:, 0]}), obsm={"spatial": places[:, 1:] * side})
    spots.obsm["cells"] = pd.crosstab(home, cells.obs["cell_type"].to_numpy()).to_numpy()
    et.tl.topics(spots, counts_key="cells", n_topics=4, library_key="image", rng=SEEDS[1])
    commonest = pd.crosstab(home, cells.obs["topic_domain"].to_numpy()).idxmax(axis=1)
    show(
        f"spots of {cells.n_obs / spots.n_obs:.0f} cells: ARI with their cells' domain",
        adjusted_rand_score(commonest, spots.obs["topic"]),
    )
    gaps = []
    for image in cells.obs["image"].cat.categories:
        query, reference = cells[cells.obs["image"] == image].copy(), cells[cells.obs["image"] != image].copy()
        together = cases.score_regions(query, query.obs["topic_domain"])
        et.tl.topics(reference, n_topics=4, library_key="image", rng=SEEDS[0])
        et.tl.project_topics(query, reference, "cell_type")
        gaps.append(cases.score_regions(query, query.obs["topic_domain"]) - together)
    show("projected spleen: ARI less the joint fit's", gaps)


def mibi():
    cells, rng = cases.load("cells_mibi_tnbc"), np.random.default_rng(SEEDS[0])
    et.tl.topics(cells, n_topics=6, library_key="image", rng=SEEDS[0])

    def test(condition_key):
        et.tl.compare(cells, "topic", sample_key="image", condition_key=condition_key)
        return et.get.comparison(cells)

    show("the real classes: lowest q-value", test("graph_label")["qvalue"].min())
    classes, shares = cells.obs.groupby("image", observed=True)["graph_label"].first().to_numpy(), []
    for _ in range(300):
        cells.obs["shuffled"] = pd.Categorical(rng.permutation(classes))[cells.obs["image"].cat.codes]
        shares.append((test("shuffled")["pvalue"] < 0.05).mean())
    show("shuffled classes: share of p-values under 0.05", np.mean(shares))


def aggregates():
    exact, ratios = [], []
    for seed in range(100, 110):
        cells = et.datasets.simulate_cells(rng=seed)
        et.tl.topics(cells, n_topics=4)
        et.tl.structures(cells)
        found = et.get.structures(cells).loc[lambda t, c=cells: t["group"] == et.get.topic_content(c).loc["B"].idxmax()]
        exact.append(len(found) == 4)
        planted = cells.obs.groupby("structure", observed=True)["true_aggregate"].median()[found.index].astype(int)
        ratios.extend(found["area"] / (100 * np.bincount(cells.obs["true_aggregate"])[planted]))
    show("counted exactly", np.mean(exact))
    show("area over the planted area", ratios)


if __name__ == "__main__":
    main(joint, spleen, mibi, aggregates)
