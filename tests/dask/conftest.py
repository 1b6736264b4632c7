import time

import numpy as np
import pandas as pd
import pytest
from clusters import two_workers


@pytest.fixture(scope="package")
def client():
    with two_workers() as own:
        yield own


@pytest.fixture
def wait_until():
    def wait(condition):
        for _ in range(3000):  # Counted, not timed, since a busy machine may stand still.
            if found := condition():
                return found
            time.sleep(0.02)
        pytest.fail("The cluster never reached that state.")

    return wait


@pytest.fixture(scope="package")
def make_table():
    def make(n_rows, seed=0):
        """Numbers with missing values, text, dates and booleans, a noisy `price`, and its `grade`."""
        random = np.random.default_rng(seed)
        size, age = random.normal(size=(2, n_rows))
        town = random.choice(["Leeds", "Lyon", "Oslo"], n_rows)
        price = 20 + 2 * size + np.abs(age) + (town == "Oslo") + random.normal(size=n_rows)
        return pd.DataFrame(
            {
                "size": size,
                "age": np.where(random.random(n_rows) < 0.1, np.nan, age),
                "town": town,
                "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 500, n_rows), "D"),
                "garden": random.random(n_rows) < 0.5,
                "price": price,
                "grade": np.array(["low", "mid", "top"])[np.digitize(price, [20, 22.5])],
            }
        )

    return make
