"""Neural recommenders. Only `training` and `networks` import PyTorch, and only `fit` loads them."""
