"""One call of a module, as the text of a method.

Statements are first written with a hole for each value, which has its number and how tightly it must bind.
A value with one use then moves into its user.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import sympy

from ..errors import UnsupportedError
from ..graph import Extent, Node, Value
from ..passes.precision import PRECISION
from ..sizes import Size, is_symbolic, negative_part, tidy
from .modules import Call, Module, Tree, has_special_call
from .names import Names, identifier, literal, marked

# Operators that GCC wants in brackets among others share a level.
BINDING = {"*": 4, "/": 4, "%": 4, "+": 3, "-": 3} | dict.fromkeys(
    ["<", "<=", ">", ">=", "==", "!=", "&", "|", "^", "<<", ">>"], 1
)
PREFIXES = {"negate": "-", "!": "!", "~": "~"}
ANY, PREFIX, ATOM, NAMED = 0, 5, 6, 7
HOLE = re.compile(r"`(\d+):(\d)`")
LONGEST_INLINED = 76


@dataclass
class Statement:
    text: str
    outputs: list[Value]
    binding: int = ATOM
    # Of a loop: what each output starts from.
    starts: list[str] = field(default_factory=list)


def width_of(text: str) -> int:
    """It doesn't count digits, so that blocks which differ only in their sizes get the same text."""
    return len(re.sub(r"\d+|\$|\?[^>]*>", "", text))


class Body:
    def __init__(self, tree: Tree, follows: set[Value], call: Call, steps: list[Node | Call], taken: set[str]) -> None:
        self.tree, self.follows, self.module = tree, follows, call.module
        self.names = Names(taken)
        self.ids: dict[Any, int] = {}
        self.item = ""
        self.roles: dict[Any, str] = {}
        made = {x for step in steps for x in step.outputs}
        read = [x for step in steps for x in self.tree.operands_of(step)] + call.outputs
        outer = [x for x in read if isinstance(x, Value) and x not in made and x is not PRECISION and not x.is_weight]
        outer.sort(key=lambda x: x not in follows)
        self.parameters: list[Any] = list(dict.fromkeys(outer)) if call.module.parent else list(tree.graph.inputs)
        self.visible: list[Value] = list(self.parameters)
        statements = []
        while steps:
            loop = self.loop(steps, call.outputs)
            statements.append(loop[0] if loop else self.statement(steps[0]))
            self.visible += statements[-1].outputs
            steps = steps[loop[1] if loop else 1 :]
        results = [self.spell(each, ANY) for each in call.outputs]
        if len(results) > 1 and statements and statements[-1].outputs == call.outputs and not statements[-1].starts:
            results = [statements.pop().text]
        returned = results[0] if len(results) == 1 else f"std::tuple({', '.join(results)})"
        self.parameter_names = [
            self.names.new(self.name_for(each, number)) for number, each in enumerate(self.parameters)
        ]
        self.lines = self.written(statements, returned)

    def hole(self, thing: Any, binding: int) -> str:
        return f"`{self.ids.setdefault(thing, len(self.ids))}:{binding}`"

    def passed_in(self, thing: Any) -> str:
        self.parameters += [thing] * (thing not in self.parameters)
        return self.hole(thing, ANY)

    def member(self, module: Module, access: str = "") -> str:
        if not self.module.holds(module):
            return self.passed_in(module)
        assert module.holder is not None
        if module.holder is self.module:
            return (access or module.access).replace("{}.", "")
        return (access or module.access).replace("{}", self.member(module.holder))

    def spell(self, x: Any, binding: int) -> str:
        if x is PRECISION:
            like = next((each for each in self.visible if each in self.follows), None)
            return self.hole(like, NAMED) if like else self.passed_in(PRECISION)
        if isinstance(x, Extent) and x.source:
            return f"$extent_of<{x.source[1]}>({self.hole(x.source[0], NAMED)})"
        if isinstance(x, Extent):
            return self.size(x.size, binding)
        if isinstance(x, Module) or (isinstance(x, Value) and x.is_weight):
            return self.member(x if isinstance(x, Module) else self.tree.weights[x])
        if isinstance(x, Value):
            return self.hole(x, binding)
        return f"({literal(x)})" if binding > PREFIX and x < 0 else literal(x)

    def extent(self, size: Size) -> str | None:
        found = [(x, x.shape.index(size)) for x in self.visible if size in x.shape]
        return f"$extent_of<{found[0][1]}>({self.hole(found[0][0], NAMED)})" if found else None

    def formula(self, size: Size) -> tuple[str, int] | None:
        """In terms of the extents that are in scope, if they suffice."""
        size = tidy(size)
        if isinstance(size, float) or (not is_symbolic(size) and size < 0):
            return None
        if found := f"$known<{size}>" if not is_symbolic(size) else self.extent(size):
            return found, ATOM
        for x in self.visible:
            for extent in filter(is_symbolic, x.shape) if size.is_Add or isinstance(size, sympy.floor) else ():
                if not is_symbolic(gap := tidy(size - extent)):
                    return self.joined("+" if gap > 0 else "-", extent, abs(gap))
        if isinstance(size, sympy.floor):
            return self.joined("/", *sympy.fraction(sympy.together(size.args[0])))
        if isinstance(size, sympy.Min | sympy.Max):
            parts = [self.formula(size.args[0]), self.formula(size.func(*size.args[1:]))]
            name = "$minimum" if isinstance(size, sympy.Min) else "$maximum"
            return (f"{name}({', '.join(each[0] for each in parts if each)})", ATOM) if all(parts) else None
        if size.is_Pow:
            is_product = size.exp.is_Integer and size.exp > 1
            return self.joined("*", size.base, size.base ** (size.exp - 1)) if is_product else None
        product = sympy.factor(size) if size.is_Add else size
        if product.is_Mul and not product.could_extract_minus_sign():
            return self.joined("*", product.args[-1], sympy.Mul(*product.args[:-1]))
        terms = sympy.Add.make_args(size)
        if (taken := negative_part(size)) != 0:
            return self.joined("-", size + taken, taken) if size + taken != 0 else None
        return self.joined("+", sum(terms[1:]), terms[0]) if size.is_Add else None

    def joined(self, op: str, left: Size, right: Size) -> tuple[str, int] | None:
        a, b = self.formula(left), self.formula(right)
        if not a or not b:
            return None
        return f"{bracketed(*a, BINDING[op])} {op} {bracketed(*b, BINDING[op] + 1)}", BINDING[op]

    def size(self, size: Size, binding: int) -> str:
        found = self.formula(size)
        if not found and self.module.parent is None:
            raise UnsupportedError(f"the size {size} can't be worked out from the inputs")
        return bracketed(*found, binding) if found else self.passed_in(Extent(size))

    def statement(self, step: Node | Call) -> Statement:
        given = self.tree.operands_of(step)
        if isinstance(step, Call):
            for x, name in zip(given, step.names, strict=True):
                if name.startswith("mask"):
                    self.roles.setdefault(x, "mask")
            callee = self.member(step.module) + (f".{step.method}" if step.method else "")
            return Statement(f"{callee}({', '.join(self.spell(x, ANY) for x in given)})", step.outputs)
        if step.op == "scaled_dot_product_attention":
            self.roles.update(zip(given, ("q", "k", "v", "mask"), strict=False))
        if step.op in BINDING:
            level = BINDING[step.op]
            left, right = self.spell(given[0], level if level > 1 else 4), self.spell(given[1], max(level + 1, 4))
            return Statement(f"{left} {step.op} {right}", step.outputs, level)
        if step.op in PREFIXES:
            return Statement(
                PREFIXES[step.op] + self.spell(given[0], ATOM), step.outputs, PREFIX if step.op != "!" else 2
            )
        arguments = [self.spell(x, ANY) for x in given]
        if step.layer and step in self.tree.layers:
            listed = step.layer.arguments.format(*arguments) or ", ".join(arguments)
            return Statement(f"{self.member(self.tree.layers[step])}({listed})", step.outputs)
        options = ", ".join(f".{name} = {literal(each)}" for name, each in step.options.items())
        arguments += [f"{{{options}}}"] * bool(options)
        return Statement(f"{function_of(step)}({', '.join(arguments)})", step.outputs)

    def loop(self, steps: list[Node | Call], results: list[Value]) -> tuple[Statement, int] | None:
        """Over an array, each of whose items takes the results of the one before, and otherwise the same operands."""
        first = steps[0]
        if not isinstance(first, Call) and first not in self.tree.layers:
            return None
        module = first.module if isinstance(first, Call) else self.tree.layers[first]
        access, items = module.array or ("", [])
        run = steps[: len(items)]
        callees = list(map(self.tree.callee_of, run))
        if len(items) < 2 or callees != items or len({getattr(each, "method", "") for each in run}) > 1:
            return None
        if not self.module.holds(module) or any(map(has_special_call, run)):
            return None
        given, second = self.tree.operands_of(first), self.tree.operands_of(run[1])
        if not all(each in second for each in first.outputs):
            return None
        carried = [second.index(each) for each in first.outputs]
        later = [x for step in steps[len(run) :] for x in self.tree.operands_of(step)] + results
        for before, step in pairwise(run):
            expected = [before.outputs[carried.index(n)] if n in carried else x for n, x in enumerate(given)]
            if self.tree.operands_of(step) != expected or any(each in later for each in before.outputs):
                return None
        pairs = [(given[place], step.outputs[n]) for n, place in enumerate(carried) for step in run]
        if any(not isinstance(a, Value) or self.signature(a) != self.signature(b) for a, b in pairs):
            return None
        outputs = run[-1].outputs
        starts = [self.spell(given[place], ANY) for place in carried]
        self.statement(first)  # for the names that it gives
        operands = [outputs[carried.index(n)] if n in carried else x for n, x in enumerate(given)]
        item = self.item = self.item or self.names.new("block")
        method = getattr(first, "method", "")
        targets = ", ".join(self.hole(each, ANY) for each in outputs)
        text = f"for (const auto& {item} : {self.member(module, access)}) "
        text += f"{targets if len(outputs) == 1 else f'std::tie({targets})'} = {item}{method and '.'}{method}"
        return Statement(f"{text}({', '.join(self.spell(x, NAMED) for x in operands)})", outputs, starts=starts), len(
            run
        )

    def signature(self, x: Value) -> tuple[object, ...]:
        """What must be the same for one `value` to hold two tensors. That of integers may belong to no program."""
        return x.dtype, [None if is_symbolic(each) else each for each in x.shape], x in self.follows or x

    def name_for(self, x: Any, number: int) -> str:
        if not isinstance(x, Value):
            return "size" if isinstance(x, Extent) else identifier(x.key, "shared")
        if x is PRECISION or self.module.parent is None:
            return "precision" if x is PRECISION else identifier(x.name, "x")
        if x.dtype == "bool" or self.roles.get(x) == "mask":
            return "mask"
        return "indices" if not x.is_floating else "xyz"[min(number, 2)]

    def written(self, statements: list[Statement], returned: str) -> list[str]:
        holes = HOLE.findall(" ".join([returned, *(text for each in statements for text in (each.text, *each.starts))]))
        uses = Counter(int(number) for number, binding in holes for _ in range(1 + (int(binding) == NAMED)))
        spelled = {self.ids.get(x): (name, ATOM) for x, name in zip(self.parameters, self.parameter_names, strict=True)}
        pending: dict[int, Value] = {}
        lines = []

        def name(x: Value) -> str:
            own = self.names.new(self.roles.get(x, "mask" if x.dtype == "bool" else "h"))
            spelled[self.ids.get(x)] = own, ATOM
            return own

        def filled(text: str, room: int = LONGEST_INLINED) -> str:
            """While that is too long, the longest of the parts that would move into it gets a line of its own."""
            own = [int(number) for number, _ in HOLE.findall(text) if int(number) in pending]
            while True:
                whole = HOLE.sub(lambda found: bracketed(*spelled[int(found[1])], min(int(found[2]), ATOM)), text)
                if width_of(whole) <= room or not own:
                    return whole
                own.remove(longest := max(own, key=lambda number: width_of(spelled[number][0])))
                if width_of(part := spelled[longest][0]) > 12:
                    lines.append(f"auto {name(pending[longest])} = {part};")

        for each in statements:
            if each.starts:
                starts = list(map(filled, each.starts))
                lines += [f"$value {name(x)} = {start};" for x, start in zip(each.outputs, starts, strict=True)]
                lines.append(f"{filled(each.text)};")
            elif len(each.outputs) > 1:
                text = filled(each.text)
                lines.append(f"auto [{', '.join(map(name, each.outputs))}] = {text};")
            elif uses[number := self.ids[each.outputs[0]]] > 1 or self.roles.get(each.outputs[0]) in ("q", "k", "v"):
                text = filled(each.text)
                lines.append(f"auto {name(each.outputs[0])} = {text};")
            else:
                spelled[number], pending[number] = (filled(each.text), each.binding), each.outputs[0]
        last = f"return {filled(returned, LONGEST_INLINED + 8)};"
        return [*lines, last]


def bracketed(text: str, own: int, needed: int) -> str:
    return text if own >= needed else f"({text})"


def function_of(node: Node) -> str:
    listed = ", ".join(map(literal, node.parameters))
    return marked(f"{node.op}<{listed}>" if node.parameters else node.op)
