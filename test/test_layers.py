"""Imports point down the list, never up."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "part_assembly_ros"
LAYERS = [
    {"ros", "cli", "__init__"},
    {"tracking"},
    {"assembler"},
    {"training"},
    {"evaluation"},
    {"placement"},
    {"methods"},
    {"io", "preparation"},
    {"scene", "plan"},
    {"geometry", "settings"},
    {"errors"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


@pytest.mark.parametrize("folder", sorted(LEVEL))
def test_imports_point_down(folder):
    files = [*(PACKAGE / folder).rglob("*.py"), *PACKAGE.glob(f"{folder}.py")]
    assert files
    for path in files:
        package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = resolve_name("." * node.level + (node.module or ""), package).split(".")
                for used in module[1:2] or [alias.name for alias in node.names]:
                    assert used == folder or LEVEL[used] > LEVEL[folder], f"{path} imports {used}"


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
    output = subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    assert not set(barred.split()) & set(output.stdout.split())
