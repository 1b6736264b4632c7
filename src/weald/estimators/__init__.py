"""scikit-learn's conventions, as a front door onto `Model`."""
