"""torch tensors, told apart without importing torch."""

from typing import Any

import scipy


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def to_host(value: Any) -> Any:
    """A tensor as a NumPy array or, if it is sparse, a CSR matrix. Anything else is unchanged."""
    if not is_tensor(value):
        return value
    tensor = value.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16 or float8, and SciPy no float16
    if "sparse" not in str(tensor.layout):
        return tensor.to_dense().numpy(force=True)
    cells = tensor.to_sparse_coo().coalesce()
    if cells.sparse_dim() != 2 or cells.dense_dim():
        return cells.to_dense().numpy()
    return scipy.sparse.csr_matrix((cells.values().numpy(), cells.indices().numpy()), cells.shape)
