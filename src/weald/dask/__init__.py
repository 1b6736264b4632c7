"""Fitting and predicting on a Dask cluster. Needs the extra `dask`."""

from weald.extras import from_extra

with from_extra("dask"):
    import cryptography  # noqa: F401  Dask needs it to make keys.
    import distributed  # noqa: F401

from weald.dask.fitting import fit
from weald.dask.prediction import predict, predict_interval, predict_proba

__all__ = ["fit", "predict", "predict_interval", "predict_proba"]
