"""An error is data, which each interface renders with its own name for the option."""

import ast
import pickle
from pathlib import Path

import pytest
from conftest import ROOT, make_hole_mask, make_test_image

import dipst_tf
from dipst_tf.cli.terminal import format_message
from dipst_tf.core.messages import Message, Option
from dipst_tf.studio.controls import format_for_page


def capture_error(**options):
    with pytest.raises(dipst_tf.InputError) as caught:
        dipst_tf.restore(make_test_image(45, 67), make_hole_mask(45, 67), **options)
    return caught.value


@pytest.mark.parametrize(
    ("parameter", "value"), [("grow", 300), ("strength", 2), ("holes", "grey"), ("variants", 0)]
)
def test_an_invalid_value_gives_its_code_parameter_and_value(parameter, value):
    error = pickle.loads(pickle.dumps(capture_error(method="tv", **{parameter: value})))
    assert (error.code, error.parameter, error.value) == ("invalid_value", parameter, value)
    assert str(error).startswith(f"{parameter}= cannot be {value!r}")


def test_each_interface_names_the_option_in_its_own_way():
    error, cause = capture_error(method="tv", variants=2), "Method tv has only one fill to give."
    assert str(error) == f"{cause} Leave variants= out."
    assert format_message(error.message) == f"{cause} Leave --variants out."
    assert (
        format_for_page(error.message, Path("projects"))
        == "This method has only one fill to give. Set Variants to 1."
    )


def test_the_page_drops_a_hint_that_it_has_no_control_for_and_keeps_a_users_text():
    path = Path("projects", "name", "inputs", "a --b.png")
    message = Message(f"{path} is ambiguous.", hint=("Use ", Option("holes", "white"), "."))
    assert format_for_page(message, Path("projects")) == "a --b.png is ambiguous."
    assert format_message(message) == f"{path} is ambiguous. Use --holes white."


def test_every_input_error_in_the_source_has_a_code():
    calls = [
        (path.name, node)
        for path in (ROOT / "dipst_tf").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "InputError"
    ]
    assert len(calls) > 100
    assert [
        (name, node.lineno) for name, node in calls if "code" not in {item.arg for item in node.keywords}
    ] == []
