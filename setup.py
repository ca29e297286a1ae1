from glob import glob

from setuptools import find_packages, setup

NAME = "part_assembly_ros"

setup(
    name=NAME,
    version="0.1.0",
    description="Works out how loose parts fit together, and publishes a collision-free target pose for each",
    license="Apache-2.0",
    python_requires=">=3.12",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["weights/*.safetensors", "py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=[
        "manifold3d>=4.0",
        "matplotlib>=3.11",
        "numba>=0.68",
        "numpy>=2.5",
        "open3d>=0.20",
        "pillow>=13.1",
        "pyyaml>=6.0",
        "safetensors>=0.8",
        "scipy>=1.18",
        "torch>=2.16",
        "tqdm>=4.70",
        "trimesh>=5.2",
        # File formats.
        "DracoPy>=2.2",
        "lib3mf>=2.5; platform_machine == 'x86_64'",
        "mapbox-earcut>=2.1",
        "meshopt>=0.1.1",
        "pypcd4>=1.5",
        # What trimesh needs to read text in any encoding, and to write 3MF.
        "charset-normalizer>=3.5",
        "lxml>=6.2",
        "networkx>=3.7",
    ],
    extras_require={
        "robot": ["example-robot-data>=6.0", "mink>=1.5", "mujoco>=4.2"],
        "step": ["cadquery-ocp-novtk>=8.0"],
        "test": ["hypothesis>=6.179", "psutil>=7.2", "pytest>=9.2", "rtree>=1.4"],
    },
    entry_points={
        "console_scripts": [
            f"part-assembly = {NAME}.cli.main:main",
            f"assembler = {NAME}.ros.assembler_node:main",
            f"label_cloud = {NAME}.ros.label_cloud:main",
            f"parts_publisher = {NAME}.ros.parts_publisher:main",
        ]
    },
    zip_safe=False,
)
