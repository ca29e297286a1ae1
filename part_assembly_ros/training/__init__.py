"""Generated objects, and the training of every model. Imports no ROS, Open3D or trimesh."""
