"""What serves only the papers on fractional-order GNNs and on ST-SparseGCN."""
