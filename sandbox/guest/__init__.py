"""The code that runs inside a sandbox: standard library only, Python 3.9 or later.

    supervisor (PID 1)   enforces limits and cleans up; never reads an answer or a test
    ├── answerer         loads the answer and serves calls to it
    └── tester           reads the job, runs the tests against proxies, reports outcomes

Both children are forked before the job is read, so the answer's memory never held a test.
Every sandbox pays for every import here, which is why `typing` is not among them.
"""
