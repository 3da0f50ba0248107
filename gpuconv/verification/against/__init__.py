"""`verify --against` checks a file that another program wrote, which is called the output under test.

`run` is the entry point. `output_under_test` reads the file, `measuring` compares its frames with the reference, and
the `diagnosis` package then explains the worst frame.
"""
