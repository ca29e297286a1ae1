"""The nodes, and messages to and from our types. The only place that imports ROS."""

import os

# Read when numpy loads. Its threads gain nothing on N x 3 products, and where a camera's driver keeps a core busy,
# their spinning more than doubles the time of an answer. torch's threads are not affected.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
