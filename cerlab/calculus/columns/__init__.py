"""Values as columns of cells, and the kernels that search, compare and combine them."""
