# Third-party packages come from the active virtual environment: `. .venv/bin/activate` first.

package(default_visibility = ["//visibility:public"])

py_library(
    name = "library",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "bazel-*/**",
            "benchmarks/**",
            "examples/**",
            "tests/**",
        ],
    ),
    data = glob(["gin/**/*.gin"]),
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
        srcs = ["tests/support/bazel_main.py"],
        args = ["tests/" + folder],
        data = glob(
            ["tests/**"],
            exclude = ["**/__pycache__/**"],
        ) + glob([
            "deploy/*",
            "examples/*.*",
            "LICENSE",
            "README.md",
            "docs/*.md",
            "pyproject.toml",
            "setup.cfg",
        ]),
        legacy_create_init = False,
        main = "tests/support/bazel_main.py",
        deps = [":library"],
    )
    for folder in [
        "agents",
        "cli",
        "envs",
        "formats",
        "runs",
        "training",
    ]
]
