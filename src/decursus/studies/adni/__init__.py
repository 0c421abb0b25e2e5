"""ADNI's tables, the TADPOLE challenge, and the paper's experiments on them."""
