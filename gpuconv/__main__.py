"""`python -m gpuconv`, for where the command is not on the path."""

from gpuconv.cli import main

main()
