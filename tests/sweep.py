"""The seeds of the tests on random layers. CONVLAB_TEST_SEEDS widens the sweep."""

import os

SEEDS = range(int(os.environ.get("CONVLAB_TEST_SEEDS", 1)))
