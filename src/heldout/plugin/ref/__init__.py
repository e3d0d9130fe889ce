"""`--heldout-against=REF`: each test runs again with the code at a git ref, on today's task.

`checkout` copies the ref out of git. Each process that runs tests has a second pytest there
(`server`, kept to the ref's code by `isolation`), which `holding` asks for one test at a time.
"""
