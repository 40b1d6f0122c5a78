import numpy as np
import pytest

import ecotope as et

RIBOSOMAL = ["RPL13A", "RPS4Y1", "RPLP0", "RPSA", "RPL22L1", "RPL36AL", "Rps27l", "Rpl7a-ps5", "rps27.1", "rplp2l"]
OTHERS = ["RPA1", "RPE65", "RPS6KA1", "Rps6kb1", "rps6ka3a", "RPS19BP1", "MRPL12", "RPN1"]


def test_ribosomal_genes_go_and_their_lookalikes_stay(spots):
    spots.var_names = [*RIBOSOMAL, *OTHERS, *spots.var_names[18:]]
    et.pp.select_genes(spots)
    assert list(spots.var_names[~spots.var["deconv_selected"]]) == RIBOSOMAL


def test_genes_are_ranked_by_log_variance_in_the_tissue(spots):
    spots.obs["in_tissue"] = spots.obs["array_row"] < 6
    et.pp.select_genes(spots, n_genes=20)
    spread = np.log1p(spots.X[spots.obs["in_tissue"].to_numpy()].toarray()).var(axis=0)
    np.testing.assert_array_equal(spots.var["deconv_selected"], spread >= np.sort(spread)[-20])


def test_ensembl_ids_are_noticed_and_symbols_used(spots):
    spots.var_names = [f"ENSG{i:011d}" for i in range(spots.n_vars)]
    with pytest.warns(UserWarning, match="Ensembl"):
        et.pp.select_genes(spots)
    spots.var["gene_symbols"] = ["RPL3", *["other"] * (spots.n_vars - 1)]
    et.pp.select_genes(spots)
    assert spots.var["deconv_selected"].tolist()[:2] == [False, True]
