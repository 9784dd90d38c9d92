"""C4.5, ID3 and CART: the Python that directs their kernels, buffers and threads."""
