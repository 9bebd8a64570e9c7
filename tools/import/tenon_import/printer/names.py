"""Text from a model, made safe as C++.

Until a struct is finished, its text has marks: `$name` is one of Tenon's names, which a member may hide; `?option<1>`
is dropped if it has its default; `@7@` is another struct, and `@@` the struct itself.
"""

import math
import re
from collections.abc import Iterable

import numpy as np

KEYWORDS = """class
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while
    xor xor_eq"""
MACROS = """errno stdin stdout stderr linux unix i386 assert offsetof major minor makedev alloca sa_handler sa_sigaction
    si_addr si_pid si_uid si_value si_status st_atime st_mtime st_ctime sched_priority d_fileno math_errhandling small
    Bool Status None Complex Success True False Precision"""
# What the generated code and TENON_MODULE use, and what Tenon looks for in a type.
OURS = """tenon_check
    std nn tenon boost Eigen main stored tied tenon_labeller hana_accessors_impl member_names apply is_parameter
    chain_type list_own_members visit_own_members value_type shape_type context_type contents_ carrier rank
    lists_variables begin end precision"""
RESERVED = frozenset(f"{KEYWORDS} {MACROS} {OURS}".split())
MAX_LENGTH = 60


def identifier(text: str, stem: str = "item") -> str:
    """Names with no small letters, and those like M_PIf, may be macros."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:MAX_LENGTH].strip("_")
    name = name if re.fullmatch(r"[a-z]\w*|[A-Z][a-z][A-Za-z0-9]*", name) else name.lower()
    name = f"{stem}{name}" if not name[:1].isalpha() else name
    return f"{name}_" if name in RESERVED else name


def snake_case(kind: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[0-9])(?=[A-Z][A-Za-z])", "_", kind).lower()


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self.counts: dict[str, int] = {}

    def new(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self.counts[wanted] = self.counts.get(wanted, 1) + 1
            name = f"{wanted}{'_' * wanted[-1].isdigit()}{self.counts[wanted]}"
        self.taken.add(name)
        return name


def quoted(text: str) -> str:
    return (
        '"' + "".join(chr(n) if re.fullmatch(rb"[\w./:-]", bytes([n])) else f"\\{n:03o}" for n in text.encode()) + '"'
    )


def marked(code: str) -> str:
    """Of code in which each name is Tenon's or the language's."""
    pattern = r'"[^"]*"|(?<![\w:.])(?!(?:std|nn)::|(?:true|false|float|double|bool)\b)([a-z]\w*)'
    return re.sub(pattern, lambda found: f"${found[1]}" if found[1] else found[0], code)


def literal(number: object) -> str:
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int):
        return "INT64_MIN" if number == -(2**63) else str(number)
    if not isinstance(number, float):
        return str(number)
    if not math.isfinite(number):
        return "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    if math.isclose(abs(number), float(np.finfo(np.float32).max), rel_tol=1e-7):
        return f"std::numeric_limits<float>::{'max' if number > 0 else 'lowest'}()"
    return re.sub(r"e([-+])0", r"e\1", repr(number))


def wrapped(line: str, width: int = 120) -> list[str]:
    """Breaks after a comma or an operator, as far out among the brackets as leaves the line half full."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    lines = []
    while len(line) > width and not line.lstrip().startswith("//"):
        depth, breaks = 0, []
        for place, letter in enumerate(line[: width + 1]):
            depth += (letter in "(<{") - (letter in ")>}") if line[place - 1 : place + 2 : 2] != "  " else 0
            if letter == " " and line[place - 1] in ",+-*/&|" and place > len(indent) + 8:
                breaks.append((place > width // 2, line[place - 1] != "*", -depth, place))
        if not breaks:
            break
        place = max(breaks)[-1]
        lines.append(line[:place])
        line = indent + line[place + 1 :]
    return [*lines, line]
