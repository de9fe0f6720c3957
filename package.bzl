"""Makes the top of the repository importable as `antics`. Bazel calls that folder `_main`."""

def _as_package(ctx):
    links = {ctx.attr.package + "/" + file.short_path: file for file in ctx.files.srcs}
    return [DefaultInfo(runfiles = ctx.runfiles(root_symlinks = links))]

as_package = rule(
    implementation = _as_package,
    attrs = {
        "package": attr.string(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
    },
)
