"""The greedy learners C4.5, ID3 and CART: the Python that runs their kernels on threads."""
