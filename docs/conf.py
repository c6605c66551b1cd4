"""Sphinx's settings for the site that `scripts/docs` builds.

The pages are plain Markdown, so that they also read well in the repository. What only the site
needs is added here: the sidebar, a page for each public name, and links to those pages.
"""

import inspect
import re
import shutil
from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref

import rareclass
import rareclass.demo

project = "rareclass"
release = rareclass.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3  # the same anchors as on GitHub
smartquotes = False  # most quotation marks here enclose a Python string

default_role = "py:obj"  # in a docstring, `Sweep.best` becomes a link
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # they name internal types, and the docstrings say what is taken
autodoc_preserve_defaults = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"
# These keep entries such as "tp, fp, fn, tn : int" as they are written.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = "rareclass"
html_copy_source = False
html_show_copyright = False

SIDEBAR = {
    "Fitting": ["ensemble", "tables", "history", "learners", "sampling", "calibration"],
    "Deciding and judging": [
        "sweep",
        "decisions",
        "validation",
        "backtest",
        "reports",
        "explanations",
    ],
    "Scale and production": ["files", "dask", "gpu", "deployment", "model-file"],
    "Look-up": ["glossary", "reference", "performance", "quality", "architecture"],
}

MODULES = {
    rareclass: [name for name in rareclass.__all__ if name != "sampling"],
    rareclass.sampling: rareclass.sampling.__all__,
    rareclass.demo: ["load_wine_quality"],
}
FULL_NAMES = {name: f"{module.__name__}.{name}" for module in MODULES for name in MODULES[module]}


def write_api_pages(app):
    folder = Path(app.srcdir, "api")
    shutil.rmtree(folder, ignore_errors=True)
    for module, names in MODULES.items():
        for name in names:
            # A folder for each kind, since some file systems cannot tell Sweep from sweep.
            kind = "class" if inspect.isclass(getattr(module, name)) else "function"
            page = folder / kind / f"{name}.rst"
            page.parent.mkdir(parents=True, exist_ok=True)
            title = f"{name}\n{'=' * len(name)}"
            page.write_text(f"{title}\n\n.. auto{kind}:: {FULL_NAMES[name]}\n", encoding="utf-8")


def toctree(pages, option):
    return "\n".join(["", "```{toctree}", ":hidden:", option, "", *pages, "```", ""])


def add_sidebar(app, page, source):
    if page == "index":
        for caption, pages in SIDEBAR.items():
            source[0] += toctree(pages, f":caption: {caption}")
    if page == "reference":
        source[0] += toctree(["api/class/*", "api/function/*"], ":glob:")


def offer_outside_pages(app, page, source):
    """A page outside this folder is not on the site, so a link to one downloads it."""
    source[0] = re.sub(r"\]\((\.\./\w+\.md)\)", r"](path:\1)", source[0])


def link_public_names(app, doctree):
    """In the Markdown pages, make `Costs` or `rc.load` a link to its page."""
    if app.env.docname.startswith("api/"):
        return
    for code in list(doctree.findall(nodes.literal)):
        full_name = FULL_NAMES.get(code.astext().removeprefix("rc."))
        if full_name and isinstance(code.parent, nodes.paragraph):
            link = pending_xref(refdomain="py", reftype="obj", reftarget=full_name, refwarn=True)
            link += code.deepcopy()
            code.replace_self(link)


def skip_members_of_other_libraries(app, what, name, member, skip, options):
    """Also scikit-learn's `set_fit_request` and its like, and the fields of named tuples."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    is_ours = str(getattr(function, "__module__", "")).startswith("rareclass")
    return skip or not is_ours


def hide_constructors_of_results(app, what, name, value, options, signature, returns):
    """Users do not make a `Report` or a `Sweep`, so those document no parameters."""
    if what == "class" and signature and "Parameters\n" not in value.__doc__:
        return "", None
    return None


def setup(app):
    app.connect("builder-inited", write_api_pages)
    app.connect("source-read", add_sidebar)
    app.connect("source-read", offer_outside_pages)
    app.connect("doctree-read", link_public_names)
    app.connect("autodoc-skip-member", skip_members_of_other_libraries)
    app.connect("autodoc-process-signature", hide_constructors_of_results)
