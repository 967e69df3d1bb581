"""Plays a run's trials on Dask: a cluster's workers, or a private cluster for `--processes`.

    pool.py      in the run: submits each trial as a Dask task, and awaits its future
    cluster.py   in the run: connects to the cluster; `file_bundle.py` packs the files to send
    limits.py    on the scheduler: a plug-in with the rate limits, the budget and the attempts made
    plugin.py    on each worker: the task, and a plug-in that keeps one child process for the run
    process.py   that child, so that runs share no modules, variables or working directory

Importing `pool` imports Dask, which is slow, so nothing is exported here.
"""
