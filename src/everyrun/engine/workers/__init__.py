"""Plays a run's trials on Dask: a cluster's workers, or a private cluster for `--processes`.

    run: pool.py ── Dask tasks ──► Dask worker: plugin.py ──► its child: process.py

The process that the user started keeps the plan, the store, the rate limits and the budget. Dask
places each trial on a worker. There a plug-in hands it to a child process that belongs to this run
alone, so users' code never shares modules, variables or a working directory with another run's.

Importing `pool` imports Dask, which is slow, so nothing is exported here.
"""
