"""The C kernel. It is optional: with no compiler, Tokenwire installs and runs its general path."""

from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("engine/kernel")

setup(
    ext_modules=[
        Extension(
            "tokenwire.engine._kernel",
            sources=sorted(map(str, SOURCES.glob("*.c"))),
            depends=sorted(map(str, SOURCES.glob("*.h"))),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=["-std=gnu11", "-O3", "-fvisibility=hidden"],
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
