"""The public calls, one in each file. `gpuconv` exports them."""
