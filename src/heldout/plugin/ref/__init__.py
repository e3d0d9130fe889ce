"""`--heldout-against=REF`: each test runs again with the code at a git ref, on today's task.

`checkout` copies the ref out of git, and `lending` adds today's data. Each process that runs tests
has a second pytest there (`server`), which `isolation` keeps to the ref's code and whose files
`reading` watches. `asking` has it run one test at a time, and `holding` gives the verdicts.
"""
