"""Imports point down the list, never up."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from objects import table_meshes, write_cad

PACKAGE = Path(__file__).resolve().parents[1] / "part_assembly_ros"
LAYERS = [
    {"robot"},
    {"ros", "cli", "__init__"},
    {"session"},
    {"assembler"},
    {"training"},
    {"synthetic"},
    {"evaluation"},
    {"planning"},
    {"methods"},
    {"learning", "registration"},
    {"io", "preparation"},
    {"clouds", "plan", "product"},
    {"geometry", "settings", "categories"},
    {"errors"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


@pytest.mark.parametrize("folder", sorted(LEVEL))
def test_imports_point_down(folder):
    files = [*(PACKAGE / folder).rglob("*.py"), *PACKAGE.glob(f"{folder}.py")]
    assert files
    for path in files:
        for used, *_ in imported(path):
            assert used == folder or LEVEL[used] > LEVEL[folder], f"{path} imports {used}"


@pytest.mark.parametrize("method", sorted(path.parent.name for path in PACKAGE.glob("methods/*/__init__.py")))
def test_methods_do_not_import_each_other(method):
    for path in (PACKAGE / "methods" / method).rglob("*.py"):
        for used in imported(path):
            assert used[0] != "methods" or used[1] in (method, "protocol"), f"{path} imports {'.'.join(used)}"


def imported(path):
    """Each name that a file imports from the package, as its path below the package."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), package).split(".")
            yield from ([*module[1:], alias.name] for alias in node.names)


@pytest.mark.parametrize(
    ("code", "barred"),
    [
        ("from part_assembly_ros import Assembler; Assembler(method='matching')", "rclpy torch open3d trimesh"),
        ("from part_assembly_ros import Assembler; Assembler(method='pose_diffusion')", "rclpy open3d trimesh"),
        ("import part_assembly_ros.training.recipes", "rclpy open3d trimesh"),
        ("import part_assembly_ros.cli.main", "rclpy torch numpy"),
    ],
)
def test_nothing_heavy_is_imported_without_need(code, barred):
    assert not set(barred.split()) & printed(f"{code}; import sys; print(*sys.modules)")


@pytest.mark.parametrize("settings", ["method='matching'", "reference={cad!r}"])
def test_a_node_plans_by_matching_or_reference_without_torch(tmp_path, settings):
    pytest.importorskip("rclpy")
    settings = settings.format(cad=write_cad(table_meshes(), tmp_path / "table.glb"))
    code = f"""
import sys
from part_assembly_ros.ros.assembler_node import Assembler
from part_assembly_ros.synthetic.bench import demo_parts
assembler = Assembler({settings})
assembler.warm_up()
plan = assembler.assemble(demo_parts("table" if assembler.settings.reference else "pot"))
print("placed" if plan.order else "", *sys.modules)
"""
    assert printed(code) & {"placed", "torch"} == {"placed"}


def test_a_node_limits_numpys_threads_before_numpy_loads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    code = "import os, sys, part_assembly_ros.ros; print(os.environ['OPENBLAS_NUM_THREADS'], *sys.modules)"
    assert printed(code) & {"1", "numpy"} == {"1"}


def printed(code):
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
