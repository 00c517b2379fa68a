"""The code that runs inside a sandbox: standard library only, Python 3.9 or later.

    supervisor (PID 1)   enforces limits and cleans up; never reads an answer or a test
    ├── answerer         loads the answer, serves calls to it, and runs the tests that must be there
    └── tester           reads the job, runs the other tests on copies, and reports all outcomes

Both children are forked before the job is read, so the answer sees only the tests that it is sent.
Every sandbox pays for every import here, which is why `typing` is not among them.
"""
