"""`gpuconv.batch`: many inputs, each converted at most once, whatever stops the run."""
