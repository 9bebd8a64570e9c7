#!/usr/bin/env python3
"""Prints docs/reference.md: the declaration of each public name, taken from the headers."""

import ctypes
import re
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from clang import cindex
from clang.cindex import Cursor
from clang.cindex import CursorKind as Kind

ROOT = Path(__file__).parents[2]
HEADERS = ["tenon_distributed.hpp", "dsl/io.hpp", "dsl/idx.hpp", "dsl/dlpack.hpp"]
NAMESPACES = {"tenon", "nn", "init", "optim", "cudnn", "backend", "distributed"}
CLASSES = {Kind.STRUCT_DECL, Kind.CLASS_DECL, Kind.CLASS_TEMPLATE, Kind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION}
FUNCTIONS = {Kind.FUNCTION_DECL, Kind.FUNCTION_TEMPLATE, Kind.CXX_METHOD, Kind.CONSTRUCTOR, Kind.CONVERSION_FUNCTION}
TERSE, WITHOUT_ATTRIBUTES = 17, 18  # of CXPrintingPolicyProperty
DATA = {Kind.VAR_DECL, Kind.FIELD_DECL, Kind.ENUM_DECL, Kind.UNEXPOSED_DECL}

# From Clang's manner to the headers'.
TIDYING = [
    (r"\s+", " "),
    (r"\b(inline|friend) |\btenon::|template <(class Compiled = (detail::)?compiled_backends)?> ", ""),
    (r", class Compiled = (detail::)?compiled_backends", ""),
    (r"type-parameter-0-0 \(type-parameter-0-1\.\.\.\)|Out \(In\.\.\.\)", "Out(In...)"),
    (r"(::)?detail::real\b", "double"),
    (r"(?<=[\w>]) (&&|&|\*)(\.\.\.)?(?=[\w,)])", r"\1\2 "),
    (r" \.\.\.", "... "),
    (r" +(?=[ ,)}]|\{[^ ]*\}$)", ""),
]

# A header belongs to the first section that has a part of its path.
SECTIONS = {
    "cuDNN": ["backend/cudnn", "conv_options", "rnn_options"],
    "Several processes": ["distributed"],
    "Files": ["dsl/io", "dsl/idx", "dsl/dlpack"],
    "Optimisers and batches": ["dsl/optim", "dsl/data"],
    "int8": ["dsl/quant"],
    "Modules and layers": ["dsl/nn"],
    "Programs and states": ["dsl/runtime", "program_options"],
    "Ops": ["dsl/ops", "dsl/graph"],
    "Tensors and shapes": [""],
}

MODULE_MACRO = """\
// Declares the members of a module, so that optimisers and files can find its weights.
TENON_MODULE(name_of_the_struct, (type, member), (type, member), ...);"""

INTRODUCTION = """\
# Reference

Every public name, with its declaration, as `tools/manual/reference.py` takes it from the headers. For example,

```c++
template <int Axis, Expression X> auto softmax(X&& x);
```

is called as `softmax<1>(logits)`. An `Expression` is any tensor, view, parameter, value or result of an op, and an op's
`auto` is one too. What is in `detail` never has to be spelled.

The headers are `<tenon.hpp>`, `<tenon_distributed.hpp>`, `<dsl/io.hpp>`, `<dsl/idx.hpp>` and `<dsl/dlpack.hpp>`, and
all names are in `namespace tenon`. [Compatibility](compatibility.md) says what later releases keep.
"""


def printed(cursor: Cursor) -> str:
    """Clang's spelling of a declaration, without its body. Python's bindings lack these calls."""
    library = cindex.conf.lib
    library.clang_getCursorPrintingPolicy.argtypes = [Cursor]
    library.clang_getCursorPrintingPolicy.restype = ctypes.c_void_p
    library.clang_getCursorPrettyPrinted.argtypes = [Cursor, ctypes.c_void_p]
    library.clang_getCursorPrettyPrinted.restype = cindex._CXString
    policy = ctypes.c_void_p(library.clang_getCursorPrintingPolicy(cursor))
    for flag in (TERSE, WITHOUT_ATTRIBUTES):
        library.clang_PrintingPolicy_setProperty(policy, flag, 1)
    return str(cindex._CXString.from_result(library.clang_getCursorPrettyPrinted(cursor, policy)))


def text_of(cursor: Cursor) -> str:
    text = printed(cursor)
    if cursor.kind == Kind.ENUM_DECL:
        text = (
            text.split("{")[0].removesuffix(": int ")
            + "{"
            + ", ".join(each.spelling for each in cursor.get_children())
            + "}"
        )
    elif cursor.kind in CLASSES:
        text = re.sub(r"( final)?( : (public )?detail::.*)? \{\s*\}$", "", text, flags=re.DOTALL)
    for pattern, plain in TIDYING:
        text = re.sub(pattern, plain, text)
    return re.sub(r"\d\.\d{16,}|\d\.\dE-\d+", lambda number: repr(float(number[0])), text).strip()


def documented(cursor: Cursor, text: str) -> str:
    comment = re.sub(r"^\s*///<? ?", "// ", cursor.raw_comment or "", flags=re.MULTILINE)
    return "\n".join([*map(str.rstrip, comment.splitlines()), *textwrap.wrap(text, 116, subsequent_indent="    ")])


def class_named_in(cursor: Cursor) -> Cursor | None:
    """The class of the library's own that a base or an alias stands for."""
    for each in cursor.walk_preorder():
        found = each.referenced if each.kind in (Kind.TEMPLATE_REF, Kind.TYPE_REF) else None
        if found is not None and found.kind in CLASSES:
            # The base of extents and strides has only the library's arithmetic.
            is_hidden = found.semantic_parent.spelling == "detail" and found.spelling != "axes"
            return (found.get_definition() or found) if is_hidden else None
    return None


def members(cursor: Cursor, shown: set[str], owner: str | None) -> Iterator[str]:
    """The public ones that the manual shows, with those of its bases. Constructors get the name of the `owner`."""
    children = [each for each in cursor.get_children() if each.access_specifier == cindex.AccessSpecifier.PUBLIC]
    inherits = any(each.kind == Kind.USING_DECLARATION for each in children)
    for child in children:
        name = child.spelling.split("<")[0]
        if child.kind == Kind.CXX_BASE_SPECIFIER:
            base = class_named_in(child)
            yield from members(base, shown, owner if inherits else None) if base and base != cursor else ()
        elif child.kind in CLASSES and name in shown and child.is_definition():
            yield declaration(child, shown)
        elif child.kind in FUNCTIONS | DATA:
            text = text_of(child)
            is_wanted = owner is not None if name == cursor.spelling else name in shown or name == "operator()"
            if is_wanted and not re.search(r"\baccess\b|= (delete|default)", text):
                yield documented(
                    child, text.replace(child.spelling, owner or name) + ";" if name == cursor.spelling else text + ";"
                )


def declaration(cursor: Cursor, shown: set[str]) -> str:
    is_alias = cursor.kind == Kind.TYPE_ALIAS_TEMPLATE_DECL
    whole = cursor if cursor.kind in CLASSES else class_named_in(cursor) if is_alias else None
    inside = list(dict.fromkeys(members(whole, shown, cursor.spelling))) if whole else []
    if not inside:
        return documented(cursor, text_of(cursor) + ";")
    head = re.sub(r"using (\w+) = .*", r"struct \1", text_of(cursor))
    return "\n".join([documented(cursor, head + " {"), textwrap.indent("\n".join(inside), "  "), "};"])


def public(scope: Cursor, prefix: str) -> Iterator[tuple[str, Cursor]]:
    for child in scope.get_children():
        if child.kind == Kind.NAMESPACE and prefix == "tenon::" and child.spelling == "detail":
            found = (each for each in child.get_children() if each.spelling == "runnable" and each.is_definition())
            yield from (("What `training` and `inference` give", each) for each in found)
        elif child.kind == Kind.NAMESPACE:
            if child.spelling in NAMESPACES and (child.spelling == "tenon") == (prefix == ""):
                yield from public(child, prefix + child.spelling + "::")
        elif child.kind in CLASSES and not child.is_definition():
            continue
        elif child.kind == Kind.UNEXPOSED_DECL and not printed(child).startswith("template"):
            continue  # an instance of a variable template
        elif prefix and re.match(r"\w", child.spelling) and child.semantic_parent.kind == Kind.NAMESPACE:
            yield f"`{prefix.removeprefix('tenon::')}{child.spelling}`", child


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def parsed() -> Cursor:
    flags = ["-std=c++20", f"-I{ROOT}/include", "-I/usr/include/eigen3", "-DEIGEN_DONT_VECTORIZE", "-DOMPI_SKIP_MPICXX"]
    flags += [
        f"-resource-dir={output_of('clang++', '-print-resource-dir')}",
        *output_of("mpicxx", "--showme:compile").split(),
    ]
    flags += [
        "-DTENON_CUDNN",
        f"-I{Path(shutil.which('nvcc') or sys.exit('it needs nvcc')).resolve().parents[1]}/include",
    ]
    source = "".join(f"#include <{name}>\n" for name in HEADERS)
    skip_bodies = cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    return cindex.Index.create().parse("all.cpp", flags, [("all.cpp", source)], skip_bodies).cursor


def main() -> None:
    pages = [page for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")] if page.name != "reference.md"]
    code = re.findall(r"```.*?```|`[^`\n]*`", "".join(page.read_text() for page in pages), re.DOTALL)
    shown = set(re.findall(r"\w+", " ".join(code)))
    sections: dict[str, dict[str, list[str]]] = {title: {} for title in SECTIONS}
    homes: dict[str, str] = {}
    for name, cursor in public(parsed(), ""):
        path = str(Path(cursor.location.file.name).resolve().relative_to(ROOT))
        title = next(title for title, parts in SECTIONS.items() if any(part in path for part in parts))
        sections[homes.setdefault(name, title)].setdefault(name, []).append(declaration(cursor, shown))
    sections["Modules and layers"]["`TENON_MODULE`"] = [MODULE_MACRO]
    print(INTRODUCTION, end="")
    for title, names in reversed(sections.items()):
        print(f"\n## {title}")
        for name in sorted(names, key=str.lower):
            print(f"\n### {name}\n\n```c++", *dict.fromkeys(names[name]), "```", sep="\n")


if __name__ == "__main__":
    main()
