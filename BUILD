# Third-party packages come from the active virtual environment: `. .venv/bin/activate` first.

load(":package.bzl", "as_package")

package(default_visibility = ["//visibility:public"])

SOURCE = glob(
    ["**/*.py"],
    exclude = [
        ".*/**",
        "bazel-*/**",
        "benchmarks/**",
        "examples/**",
        "tests/**",
    ],
)

DATA = glob([
    "gin/**/*.gin",
    "training/**/*.html",
])

as_package(
    name = "package",
    srcs = SOURCE + DATA,
    package = "antics",
)

py_library(
    name = "library",
    srcs = SOURCE,
    data = DATA + [":package"],
)

py_binary(
    name = "antics",
    srcs = ["__main__.py"],
    legacy_create_init = False,  # An __init__.py in gin/ would hide the gin package.
    main = "__main__.py",
    deps = [":library"],
)

[
    py_test(
        name = folder + "_test",
        size = "large",
        srcs = ["tests/support/programs/bazel_main.py"],
        args = ["tests/" + folder],
        data = glob(
            ["tests/**"],
            exclude = ["**/__pycache__/**"],
        ) + glob([
            ".ci/*",
            "deploy/*",
            "examples/*.*",
            "CHANGELOG.md",
            "LICENSE",
            "README.md",
            "docs/**/*.md",
            "pyproject.toml",
            "setup.cfg",
        ]),
        legacy_create_init = False,
        main = "tests/support/programs/bazel_main.py",
        deps = [":library"],
    )
    for folder in [
        "agents",
        "cli",
        "config",
        "envs",
        "formats",
        "jobs",
        "policies",
        "release",
        "runs",
        "starting",
        "steering",
        "training",
    ]
]
