"""package.xml and setup.py name all that the package imports."""

import ast
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
ROS_PACKAGES = {"tf2_ros": "tf2_ros_py"}
BY_HAND = {"anny"}  # the body model, which only those who train on figures install
DISTRIBUTIONS = {"OCP": "cadquery-ocp-novtk", "PIL": "pillow", "yaml": "pyyaml"}


def imported():
    for path in [*(ROOT / "part_assembly_ros").rglob("*.py"), *ROOT.glob("launch/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_import_is_declared():
    of_ros = {entry.text for entry in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    of_pip = set(re.findall(r'"([\w-]+)>=', (ROOT / "setup.py").read_text().lower()))
    missing = {
        name
        for name in set(imported()) - sys.stdlib_module_names - {"part_assembly_ros"} - BY_HAND
        if ROS_PACKAGES.get(name, name) not in of_ros
        and DISTRIBUTIONS.get(name, name.lower().replace("_", "-")) not in of_pip
    }
    assert not missing
