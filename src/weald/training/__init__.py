"""One fit (read, prepare, grow, finish), for the estimators, Dask and the command line alike."""
