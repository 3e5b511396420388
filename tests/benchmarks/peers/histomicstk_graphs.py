"""histomicstk_graphs.py INPUT.npz REPEATS: HistomicsTK's graph features of each set of points, in the least time."""

import json
import sys
import time

import numpy as np
from histomicstk.features import compute_global_cell_graph_features

fields = list(np.load(sys.argv[1]).values())
compute_global_cell_graph_features(np.random.default_rng(0).random((30, 2)))  # it imports SciPy on first use
times = []
for _ in range(int(sys.argv[2])):
    start = time.process_time()
    tables = [compute_global_cell_graph_features(points) for points in fields]
    times.append(time.process_time() - start)
print(json.dumps({"seconds": min(times), "features": [table.iloc[0].to_dict() for table in tables]}))
