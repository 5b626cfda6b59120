"""Compiles gensim for Python 3.14, on the architectures that ../bundle_gensim.py does not cover.

The C in gensim's source archive is too old for 3.14, and cannot all be generated again from that
archive. Its wheel for 3.13 carries newer C, which compiles unchanged.
"""

import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from setuptools import Extension, find_packages, setup

VERSION = tomllib.loads(Path("pyproject.toml").read_text())["project"]["version"]

with TemporaryDirectory() as scratch:
    release = Path(scratch, "release")
    fetch = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"]
    wheel = ["--python-version=3.13", "--only-binary=:all:", f"gensim=={VERSION}"]
    subprocess.run([*fetch, f"--target={release}", *wheel], check=True)
    setup(
        package_dir={"": str(release)},
        packages=find_packages(release, exclude=["gensim.test"]),
        include_package_data=False,
        ext_modules=[
            Extension(
                ".".join(source.relative_to(release).with_suffix("").parts),
                [str(source)],
                include_dirs=[np.get_include()],
                extra_compile_args=["-O2", "-g0"],
            )
            for source in sorted([*release.rglob("*.c"), *release.rglob("*.cpp")])
        ],
        options={
            "build": {"build_base": scratch},
            "build_ext": {"parallel": True},
            "egg_info": {"egg_base": scratch},
        },
    )
