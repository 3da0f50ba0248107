"""The parts of `gpuconv.batch`, which converts many inputs and can be resumed after any interruption.

In the main process, `inputs` finds the files, `template` names their outputs, and `prepare` makes a task for each input
that needs work. `dispatch` hands the tasks to a runner, which uses threads, worker processes or a Dask cluster. There,
a `worker.Worker` locks each output and converts its input. `tally` adds up the outcomes.

`record` stores what has been written. `resume` decides from the record whether an input can be skipped, and `recovery`
cleans up after a run that was killed.
"""
