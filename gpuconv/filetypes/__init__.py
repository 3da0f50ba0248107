"""The table of output types, and the file formats that gpuconv reads or writes itself."""
