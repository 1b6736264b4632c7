import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def homes():
    """Makes a table and its prices from a seed."""

    def make(seed=0, n_rows=300):
        random = np.random.default_rng(seed)
        X = pd.DataFrame(
            {
                "noise": random.normal(size=n_rows),
                "area": random.uniform(1, 9, n_rows),
                "town": random.choice(["Bath", "Cork", "Graz"], n_rows),
                "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
            }
        )
        return X, (10 * X["area"] + 20 * (X["town"] == "Bath") + random.uniform(0, 9, n_rows)).rename("price")

    return make
