"""The package's metadata is in pyproject.toml."""

from setuptools import find_packages, setup

BESIDE = {"dipst_tf.configs": "configs", "dipst_tf.examples": "examples"}

setup(
    packages=[*find_packages(include=["dipst_tf*"]), *BESIDE],
    package_dir=BESIDE,
    package_data={
        "": [
            "*.yaml",
            "*.html",
            "*.svg",
            "static/*",
            "*.png",
            "*.npz",
            "*.keras",
            "*.onnx",
            "*.safetensors",
            "py.typed",
        ]
    },
)
