"""The run: command line, task files, embedded services, progress and the run folder."""
