"""The nodes, and messages to and from our types: the only place that imports ROS."""
