"""The Python that directs the growing kernels: buffers, threads and the finished tree."""
