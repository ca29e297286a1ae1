import runpy
from pathlib import Path

import pytest

from part_assembly_ros import Assembler, InputError, Settings
from part_assembly_ros.io.params import read_params, settings_in

ROOT = Path(__file__).resolve().parents[1]


def test_the_shipped_params_file_and_the_docs_show_every_setting_with_its_default():
    writer = runpy.run_path(str(ROOT / "tools/write_settings.py"))
    assert (ROOT / "config/assemble.yaml").read_text() == writer["params_file"]()
    assert writer["table"]() in (ROOT / "docs/settings.md").read_text()
    assert Settings.of(read_params(ROOT / "config/assemble.yaml")) == Settings()


def test_an_integer_is_accepted_for_a_float():
    assert Settings(min_confidence=1).min_confidence == 1.0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"methd": "auto"}, "'methd'; did you mean 'method'"),
        ({"method": "magic"}, "method must be one of"),
        ({"min_confidence": 1.5}, "min_confidence must lie between"),
        ({"min_confidence": float("nan")}, "min_confidence must lie between"),
        ({"seed": True}, "seed must be a whole number"),
        ({"collision_free": "no"}, "collision_free must be true or false"),
        ({"ignore_labels": [0.5]}, "ignore_labels must be a list"),
        ({"device": "gpu"}, "device must be"),
        ({"method": "pose_diffusion", "device": "cuda:99"}, "'cuda:99' is absent"),
        ({"method": "matching", "device": "cuda:99"}, "'cuda:99' is absent"),
        ({"method": "reference"}, "needs the setting reference"),
        ({"reference": "absent.glb"}, "absent.glb"),
        ({"method": "pose_diffusion", "weights": "absent.safetensors"}, "absent.safetensors"),
        ({"method": "pose_diffusion", "weights": __file__}, "cannot read the weights"),
        ({"method": "pose_diffusion", "category": "teapot"}, "no category 'teapot'"),
        ({"method": "zero_shot"}, "needs a category"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, words):
    with pytest.raises(InputError, match=words):
        Assembler(**settings)


@pytest.mark.parametrize(
    "key", ["/**", "assembler", "/assembler", "/**/assembler", "/cell/assembler", "cell:\n assembler"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_params_files_as_people_save_them(tmp_path, key, encoding):
    path = tmp_path / "réglages.yaml"
    path.write_bytes(f"{key}:\n  ros__parameters:\n    seed: 3  # été\n".replace("\n", "\r\n").encode(encoding))
    assert read_params(path, namespace="cell") == {"seed": 3}


@pytest.mark.parametrize("number", ["1e-3", "1E-3", "0.0001e1", ".1e-2"])
def test_a_number_with_an_exponent_is_a_number(tmp_path, number):
    (tmp_path / "params.yaml").write_text(f"/**: {{ros__parameters: {{clearance: {number}, category: '1e3'}}}}")
    assert read_params(tmp_path / "params.yaml") == {"clearance": 0.001, "category": "1e3"}


SECTIONS = ["/**", "/left/**", "/right/**", "/*/assembler", "/left/*", "/left/arm/assembler", "/**/arm/*", "/**/other"]


@pytest.mark.parametrize("namespace", ["", "left", "right", "left/arm", "right/arm/hand"])
@pytest.mark.parametrize("order", [1, -1])
def test_sections_apply_as_rcl_applies_them(ros, tmp_path, namespace, order):
    from rclpy.node import Node

    path, keys = tmp_path / "params.yaml", [*SECTIONS[::order], "/**"]
    path.write_text(
        "".join(f"{key}:\n  ros__parameters: {{last: {n}, own{n}: 2024-01-01}}\n" for n, key in enumerate(keys))
    )
    arguments = ["--ros-args", "--params-file", str(path)]
    node = Node(
        "assembler", namespace=namespace, cli_args=arguments, automatically_declare_parameters_from_overrides=True
    )
    by_rcl = settings_in({name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()})
    node.destroy_node()
    assert len(by_rcl) > 2 and read_params(path, namespace=namespace) == by_rcl


def test_two_cells_share_a_file_and_neither_gets_the_others_settings(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text("/left/**: {ros__parameters: {seed: 1}}\nassembler: {ros__parameters: {seed: 2, anchor: 4}}")
    assert read_params(path, namespace="left") == {"seed": 1}
    assert read_params(path, namespace="") == {"seed": 2, "anchor": 4}
    with pytest.raises(InputError, match="/ and /left; choose one with --namespace"):
        read_params(path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 3", "ros__parameters"),
        ("", "ros__parameters"),
        ("asembler: {ros__parameters: {seed: 3}}", "it has asembler"),
        ("/other/assembler: {ros__parameters: {seed: 3}}", "in this namespace"),
        ("/**:\n\tros__parameters:", "not valid YAML"),
    ],
)
def test_a_params_file_that_would_be_ignored_is_refused(tmp_path, text, words):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        read_params(tmp_path / "params.yaml", namespace="")
