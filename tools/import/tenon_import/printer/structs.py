"""Gives each module a C++ type: an `nn::sequential`, a `std::array`, or a struct with members and methods."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from ..graph import Node, Value, cpp_type
from ..passes.precision import PRECISION
from ..sizes import Size, is_symbolic
from .body import Body, function_of
from .modules import Call, Module, Tree, has_special_call, is_index
from .names import Names, identifier, literal, marked, quoted, snake_case

# Boost.Hana takes 40 members, and 40 commas in the type of one.
MOST_MEMBERS = 36
STATELESS = "relu relu6 sigmoid tanh silu hardswish hardsigmoid gelu gelu_tanh global_avg_pool global_max_pool"
STATELESS_TEMPLATES = "max_pool avg_pool adaptive_avg_pool adaptive_max_pool flatten unflatten softmax log_softmax"
STATELESS_TEMPLATES += " upsample_nearest upsample_linear upsample_bicubic pixel_shuffle pad leaky_relu elu"


@dataclass(frozen=True)
class Struct:
    name: str
    text: str


@dataclass
class Member:
    wanted: str
    key: str
    type: str
    # Each module in it, and how it is reached from the member.
    modules: list[tuple[Module, str]]
    first: int = 0
    separator: str = "."
    name: str = ""
    arrays: list[list[Module]] = field(default_factory=list)


def runs_of(items: list[Module]) -> list[list[Module]]:
    """Numbered modules in a row that have one type."""
    ordered = enumerate(sorted(items, key=lambda each: int(parts_of(each.key)[2])))
    runs = groupby(ordered, lambda pair: (int(parts_of(pair[1].key)[2]) - pair[0], pair[1].type))
    return [[each for _, each in run] for _, run in runs]


def parts_of(key: str) -> tuple[str, str, str]:
    """The stem, the separator and the number of a key such as `block_3`. It may have none of them."""
    found = re.fullmatch(r"(.*?)(_?)(0|[1-9][0-9]{0,8})", key, re.DOTALL)
    return (found[1], found[2], found[3]) if found else ("", "", "")


def as_array(wanted: str, key: str, run: list[Module], separator: str = ".") -> Member:
    places = [(each, f"[{place}]") for place, each in enumerate(run)]
    first = int(parts_of(run[0].key)[2])
    return Member(wanted, key, f"std::array<{run[0].type}, {len(run)}>", places, first, separator, arrays=[run])


class Structs:
    def __init__(self, tree: Tree, follows: set[Value], axes: dict[Size, str]) -> None:
        self.tree, self.follows, self.axes = tree, follows, axes
        self.all: dict[Struct, int] = {}
        # Lists whose items are members of their parent, which also does what their calls do.
        self.dissolved: set[Module] = set()
        tree.calls()
        for module in tree.root.walk():
            if module.is_leaf or self.as_stateless(module) or self.as_sequential(module):
                continue
            if module.is_list and module.parent and not module.parent.is_list:
                self.dissolved.add(module)
            else:
                self.as_struct(module)

    def as_stateless(self, module: Module) -> bool:
        steps = [step for call in module.calls for step in call.steps]
        if module.children or not module.parent or len(steps) != 1 or not isinstance(node := steps[0], Node):
            return False
        settings = node.operands[1:]
        if node.op not in f"{STATELESS} {STATELESS_TEMPLATES}".split() or node.inputs[0].is_weight:
            return False
        if settings and (node.op not in ("leaky_relu", "elu") or node.parameters):
            return False
        spelled = f"{node.op}<{literal(settings[0]) if settings else ''}>" if node.op in ("leaky_relu", "elu") else ""
        brackets = "<>" * (node.op == "flatten" and not node.parameters)
        module.type = "nn::" + (spelled or function_of(node)[1:]) + brackets
        module.calls[0].operands, module.calls[0].names = node.operands[:1], ["x"]
        return True

    def is_chain(self, call: Call) -> bool:
        """Whether it applies each item in turn, to one value."""
        steps = call.steps
        callees = list(map(self.tree.callee_of, steps))
        if callees != sorted(call.module.children.values(), key=lambda each: int(each.key)):
            return False
        taken = list(map(self.tree.operands_of, steps))
        given = [taken[0][:1], *(each.outputs for each in steps)]
        is_plain = all(len(each) == 1 and isinstance(each[0], Value) and each[0] is not PRECISION for each in given)
        if (
            not is_plain
            or any(map(has_special_call, steps))
            or any(getattr(each, "method", "") for each in steps)
            or [*taken, call.outputs] != given
        ):
            return False
        call.operands, call.names = given[0], ["x"]
        return True

    def as_sequential(self, module: Module) -> bool:
        if not module.is_list or not module.calls or not module.parent or not all(map(self.is_chain, module.calls)):
            return False
        count, runs = max(map(int, module.children)) + 1, runs_of(list(module.children.values()))
        is_repeated = len(runs) <= 2 and len(runs[-1]) >= 2 and count == len(module.children)
        if is_repeated or count > 3 * len(module.children) + 2:
            return False
        items = [module.children.get(str(place)) for place in range(count)]
        module.type = f"nn::sequential<{', '.join(each.type if each else 'nn::identity' for each in items)}>"
        for each in module.children.values():
            each.holder, each.access = module, f"$get<{each.key}>({{}})"
        return True

    def list_members(self, items: list[Module], prefix: str) -> list[Member]:
        members, runs = [], runs_of(items)
        for run in runs:
            start, stem = run[0].key, prefix or "layer"
            if len(run) == 1 and (len(runs) > 1 or start != "0"):
                members.append(Member(f"{stem}_{start}", f"{prefix}.{start}".lstrip("."), run[0].type, [(run[0], "")]))
                continue
            is_alone = sum(len(each) > 1 for each in runs) <= 1
            wanted = (prefix or "layers") if is_alone else f"{stem}_{start}_to_{run[-1].key}"
            members.append(as_array(wanted, prefix, run))
        return members

    def members_of(self, module: Module) -> list[Member]:
        """In the order of their first use."""
        members = self.list_members([each for key, each in module.children.items() if is_index(key)], "")
        series: dict[tuple[str, str], list[Module]] = {}
        for key, child in module.children.items():
            stem, separator, _ = parts_of(key)
            if child in self.dissolved:
                members += self.list_members(list(child.children.values()), key)
            elif stem and not child.is_leaf:
                series.setdefault((stem, separator), []).append(child)
            elif not is_index(key):
                members.append(Member(key or "layer", key, child.type, [(child, "")]))
        for (stem, separator), items in series.items():
            for first, *rest in runs_of(items):
                alone = Member(first.key, first.key, first.type, [(first, "")])
                members.append(as_array(stem, stem, [first, *rest], separator) if rest else alone)
        return sorted(members, key=lambda each: each.modules[0][0].first_use)

    def declared(self, members: list[Member]) -> tuple[list[str], set[str]]:
        """The lines that declare them, and their names. Too many for one struct are grouped into parts."""
        while len(members) > MOST_MEMBERS:
            groups = [members[start : start + MOST_MEMBERS] for start in range(0, len(members), MOST_MEMBERS)]
            members[:] = [self.grouped(group, number + 1) for number, group in enumerate(groups)]
        names = Names(self.axes.values())
        # A member that can keep its name does.
        for each in sorted(members, key=lambda each: identifier(each.wanted) != each.key):
            each.name = names.new(identifier(each.wanted))
        lines, pairs = [], []
        for each in members:
            spelled = each.type
            if "nn::sequential" in spelled and spelled.count("nn::") + spelled.count("@") // 2 > 4:
                spelled = names.new(f"{each.name.rstrip('_')}_type")
                lines.append(f"using {spelled} = {each.type};")
            pairs.append(f"({spelled}, {each.name})")
        if len(pairs) > 2:
            lines += ["TENON_MODULE(@@,", *(f"  {each}," for each in pairs[:-1]), f"  {pairs[-1]});"]
        elif pairs:
            lines.append(f"TENON_MODULE(@@, {', '.join(pairs)});")
        renamed = []
        for each in members:
            fields = [quoted(each.name), quoted(each.key), str(each.first), quoted(each.separator)]
            count = 4 if each.separator != "." else 3 if each.first else 2 * (each.name != each.key)
            renamed += [f"{{{', '.join(fields[:count])}}}"] * bool(count)
        lines += [f"static constexpr nn::stored_as stored[] = {{{', '.join(renamed)}}};"] * bool(renamed)
        return lines, names.taken

    def grouped(self, members: list[Member], number: int) -> Member:
        lines, names = self.declared(members)
        modules = [(module, f".{each.name}{way}") for each in members for module, way in each.modules]
        arrays = [run for each in members for run in each.arrays]
        return Member(f"part{number}", "", self.add("part", lines, names), modules, arrays=arrays)

    def add(self, name: str, lines: list[str], hiding: set[str]) -> str:
        text = re.sub(
            r"\$(\w+)", lambda found: f"tenon::{found[1]}" if found[1] in hiding else found[1], "\n".join(lines)
        )
        return f"@{self.all.setdefault(Struct(name, text), len(self.all))}@"

    def steps_of(self, call: Call) -> list[Node | Call]:
        opened = [self.steps_of(s) if isinstance(s, Call) and s.module in self.dissolved else [s] for s in call.steps]
        return [step for each in opened for step in each]

    def parameter(self, x: object, name: str, body: Body) -> str:
        is_root = body.module is self.tree.root
        if x is PRECISION and is_root:
            return "Precision precision = {}"
        name = name if re.search(rf"(?<![\w.$]){name}\b", " ".join(body.lines)) else f"/*{name}*/"
        if isinstance(x, Module):
            return f"const auto& {name}"
        if not is_root or not isinstance(x, Value):
            return f"auto {name}"
        extents = ", ".join(self.axes[each] if is_symbolic(each) else str(each) for each in x.shape)
        return f"$Shaped<{extents}> auto {name}"

    def as_struct(self, module: Module) -> None:
        members = self.members_of(module)
        lines, taken = self.declared(members)
        for each in members:
            for inner, way in each.modules:
                inner.holder, inner.access = module, f"{{}}.{each.name}{way}"
            for run in each.arrays:
                run[0].array = run[0].access.removesuffix("[0]"), run
        methods: dict[tuple[str, ...], str] = {}
        names, hiding = Names(taken), set(taken)
        for call in module.calls:
            body = Body(self.tree, self.follows, call, self.steps_of(call), taken)
            call.operands, call.names = body.parameters, body.parameter_names
            hiding |= body.names.taken
            listed = ", ".join(self.parameter(x, name, body) for x, name in zip(call.operands, call.names, strict=True))
            if (key := (listed, *body.lines)) not in methods:
                methods[key] = names.new("forward_again") if methods else ""
                if not module.parent and PRECISION in call.operands:
                    lines += ["", f"template <class Precision = {marked(cpp_type(self.tree.graph.precision))}>"]
                else:
                    lines += [""] * bool(lines)
                head = f"auto {methods[key] or 'operator()'}({listed}) const {{"
                if len(body.lines) == 1 and len(re.sub(r"\d", "", head + body.lines[0])) < 104:
                    lines.append(f"{head} {body.lines[0]} }}")
                else:
                    lines += [head, *(f"  {each}" for each in body.lines), "}"]
            call.method = methods[key]
        if not module.parent:
            lines += self.constructor()
        module.type = self.add(self.name_of(module), lines, hiding)

    def constructor(self) -> list[str]:
        body = Body(self.tree, self.follows, Call(self.tree.root, [], []), [], set())
        tied = [x for x in self.tree.weights if x.aliases and x is not x.aliases[0]]
        ties = [f"  nn::tie({body.spell(x, 0)}, {body.spell(x.aliases[0], 0)});" for x in tied]
        return ["", "@@() {", *ties, "}"] if ties else []

    def name_of(self, module: Module) -> str:
        """After its class, or else after its place, without the numbers that would tell equal modules apart."""
        if module.is_list and module.parent:
            return "stage"
        keys: list[str] = []
        inner: Module | None = module
        while inner and not any(map(str.isalpha, "".join(keys))):
            keys.append(inner.key)
            inner = inner.parent
        place = keys[-1].rstrip("0123456789_") + "_block" * (len(keys) > 1)
        kind = "" if module.kind.endswith(".Sequential") else snake_case(module.kind.rpartition(".")[2])
        return identifier(kind or (place if module.parent else "network"), "block")
