from glob import glob

from setuptools import find_packages, setup

NAME = "part_assembly_ros"

setup(
    name=NAME,
    version="0.1.0",
    description="Works out how loose parts fit together, and publishes a collision-free target pose for each",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["weights/*.safetensors", "py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=[
        "matplotlib",
        "numba>=0.57",
        "numpy>=1.21",
        "open3d",
        "pyyaml",
        "safetensors",
        "scipy>=1.8",
        "torch>=2.4",
        "tqdm",
        "trimesh>=4.10.1",
        # What trimesh needs for text in any encoding, 3MF and textures.
        "charset-normalizer",
        "lxml",
        "networkx",
        "pillow>=9.1",
    ],
    extras_require={"step": ["cascadio"], "test": ["pytest", "hypothesis", "manifold3d", "psutil", "rtree"]},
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
