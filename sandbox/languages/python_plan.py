"""Decides from their syntax which Python tests can run apart from the answer.

A test is plain if all that it does is to pass values, and to compare what comes back. Nothing
here looks at the answer, which therefore has no say.
"""

import ast
import builtins
import collections
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mulligan.sandbox.languages.python_source import parse

_PLAIN_BUILTINS = (
    "abs all any ascii bin bool bytearray bytes chr classmethod complex dict divmod enumerate exit "
    "filter float format frozenset hex int isinstance iter len list map max min next oct ord pow "
    "print quit range repr reversed round set slice sorted staticmethod str sum super tuple type "
    "zip __name__"
)
_BUILTINS = {*_PLAIN_BUILTINS.split(), *(name for name in vars(builtins) if name[0].isupper())}
_BUILTINS -= {"BaseExceptionGroup", "ExceptionGroup"}  # what they hold does not cross
_WHOLE_MODULES = (
    "bisect cmath copy datetime decimal fractions heapq itertools math numpy random statistics "
    "string"
)
# What a plain test may take from each module; None is anything but `_SHARED_STATE`.
_MODULES: dict[str, set[str] | None] = {
    **dict.fromkeys(_WHOLE_MODULES.split()),
    "collections": {"Counter", "OrderedDict", "defaultdict", "deque"},
    "functools": {"reduce"},
    "json": {"loads"},
    "operator": {"add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge", "itemgetter"},
    "pytest": {"approx", "fail", "raises"},
    "re": {"findall", "fullmatch", "match", "search", "split", "sub"},
    "sys": {"exit", "float_info", "epsilon", "max", "min", "getsizeof", "maxsize"},
    "unittest": {"TestCase", "main"},
}
_INSPECTORS = ("os.path.", "filecmp.", "inspect.", "dataclasses.")  # not plain, yet they decide
_SHARED_STATE = ("_", "seed", "set", "getstate", "getcontext", "localcontext", "errstate", "shares")
_DATA = (str, bytes, int, float, complex, list, tuple, dict, set, collections.Counter)
_ATTRIBUTES = {
    name
    for kind in (*_DATA, collections.deque, random.Random)
    for name in dir(kind)
    if name[0] != "_"
} | {"dtype", "setUp", "tearDown"}
_NEEDS_THE_PROCESS = (
    "assertLogs",
    "assertNoLogs",
    "assertWarns",
    "assertWarnsRegex",
    "enterContext",
)
_CONTEXTS = ("assertRaises", "assertRaisesRegex", "raises", "subTest")
_PATCHERS = ("patch", "object", "multiple", "setattr")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def plan(tests: Sequence[str], entry_point: str | None, prelude: str) -> list[dict[str, Any]]:
    """An order for each test, as guest/python_tests.py and guest/beside.py read it."""
    given = _Source(prelude)
    sources = [_Source(test) for test in tests]
    orders, groups = [], list(range(len(tests)))
    latest: dict[str, int] = {}  # the last test that bound each name
    modules = dict(given.modules)
    for at, test in enumerate(sources):
        inherited = test.free & latest.keys()
        modules |= test.modules
        # Tests that share a variable must share a process.
        for joined in {groups[latest[name]] for name in inherited}:
            groups = [at if each == joined else each for each in groups]
        judge = _Judge(entry_point, given, modules, inherited)
        wanted = test.free - {entry_point}
        may_be_starred = "*" in given.bound and not wanted <= _BUILTINS
        orders.append(
            {
                "source": tests[at],
                "plain": judge.is_plain(test),
                "needs_prelude": may_be_starred or not wanted.isdisjoint(given.bound),
                "own_costs": [] if inherited else _own_costs(test, judge.answers),
                "free_names": sorted(test.free),
                "bound": sorted(test.bound | test.patched),
                "relied_on": sorted(judge.relied_on(test)),
                "patched": sorted(test.patched),
            }
        )
        latest |= dict.fromkeys(test.bound, at)
    beside = {group for group, order in zip(groups, orders, strict=True) if not order["plain"]}
    return [
        order | {"plain": group not in beside, "group": group}
        for group, order in zip(groups, orders, strict=True)
    ]


class _Source:
    """The facts about one piece of code."""

    def __init__(self, code: str | ast.AST) -> None:
        try:
            self.tree: ast.AST | None = parse(code) if isinstance(code, str) else code
        except SyntaxError:  # the sandbox's Python may be newer than ours
            self.tree = None
        self.nodes = [each for each in _walk(self.tree) if type(each) is not ast.Constant]
        self.bound: set[str] = set()
        self.patched: set[str] = set()
        self.modules: dict[str, str] = {}
        used: set[str] = set()
        for node in self.nodes:
            match node:
                case ast.Name(name, context):
                    (used if isinstance(context, ast.Load) else self.bound).add(name)
                    self.patched |= {name} & {"ANY"}
                case ast.Import(aliases):
                    for each in aliases:
                        package = each.name.partition(".")[0]
                        self.modules[each.asname or package] = each.name if each.asname else package
                case ast.ImportFrom(module, aliases):
                    self.modules |= {it.asname or it.name: f"{module}.{it.name}" for it in aliases}
                case ast.arg(name) | ast.ExceptHandler(_, str(name)) | ast.MatchAs(_, str(name)):
                    self.bound.add(name)
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    self.bound.add(name)
                case ast.Attribute(_, name, context) if name == "ANY" or type(context) is ast.Store:
                    self.patched.add(name)
                case ast.Call(callee, arguments) if _last_name(callee) in _PATCHERS:
                    texts = (each.value for each in arguments if isinstance(each, ast.Constant))
                    self.patched |= {str(text).rpartition(".")[2] for text in texts}
        self.bound |= self.modules.keys()
        self.free = used - self.bound
        if self.bound and isinstance(self.tree, ast.Module):
            self.free |= _read_before_bound(self.tree)


def _read_before_bound(tree: ast.Module) -> set[str]:
    """As `total` is in `total += 1`, where an earlier test or the answer must have set it."""
    early: set[str] = set()
    known: set[str] = set()
    for statement in tree.body:
        if isinstance(statement, _Function | ast.ClassDef):
            known.add(statement.name)
            continue
        match statement:
            case ast.AugAssign(ast.Name(name)):
                early |= {name} - known
            case ast.Assign(_, read) | ast.Expr(read) | ast.Assert(read):
                early |= _Source(read).free - known
        known |= _Source(statement).bound
    return early


class _Judge:
    """`inherited` are the names that earlier tests left."""

    def __init__(
        self, entry_point: str | None, given: _Source, modules: dict[str, str], inherited: set[str]
    ) -> None:
        self.answers: set[str] = set()
        """The names by which the test reaches the answer."""
        self._entry_point, self._given = entry_point, given
        self._modules, self._inherited = modules, inherited
        self._judged: set[str] = set()

    def is_plain(self, code: _Source) -> bool:
        parents = {
            child: node
            for node in code.nodes
            if not isinstance(node, ast.Name)
            for child in ast.iter_child_nodes(node)
            if isinstance(child, ast.Name | ast.Call | ast.List | ast.Tuple)
        }
        return code.tree is not None and all(self._allows(it, code, parents) for it in code.nodes)

    def relied_on(self, code: _Source) -> set[str]:
        """What it takes from the modules that decide verdicts, such as `math.isclose`."""
        paths = [self._path(node, code) for node in code.nodes]
        if starred := code.modules.get("*"):
            paths += [starred.replace("*", name) for name in code.free]
        return {
            path
            for path in filter(None, paths)
            if path.partition(".")[0] in _MODULES or path.startswith(_INSPECTORS)
        } - {"sys"}

    def _allows(self, node: ast.AST, code: _Source, parents: dict[Any, ast.AST]) -> bool:
        if path := self._path(node, code):
            return _is_pure(path) and isinstance(getattr(node, "ctx", None), ast.Load)
        match node:
            case ast.Name(name, ast.Load()) if name in code.free:
                return self._allows_name(node, code, parents)
            case ast.Attribute(ast.Name("self" | "cls"), name):
                return name not in _NEEDS_THE_PROCESS
            case ast.Attribute(_, name, context):
                is_known = name in _ATTRIBUTES or (name.startswith("test") and name in code.bound)
                return is_known and isinstance(context, ast.Load)
            case ast.Import(aliases):
                return all(_is_pure(each.name) for each in aliases)
            case ast.ImportFrom(module, aliases):
                return all(_is_pure(f"{module}.{each.name}") for each in aliases)
            case ast.Compare(left, relations, others):
                pairs = zip(relations, [left, *others], others, strict=False)
                return all(
                    _is_unique(a, b) for it, a, b in pairs if type(it) in (ast.Is, ast.IsNot)
                )
            case ast.Call(ast.Attribute(_, "assertIs" | "assertIsNot"), arguments):
                return _is_unique(*arguments[:2])
            case ast.FunctionDef(decorator_list=decorators):
                return all(_last_name(it) in ("classmethod", "staticmethod") for it in decorators)
            case ast.ClassDef(name, bases, keywords=[], decorator_list=[]):
                is_case = bases and all(_last_name(it) in {"TestCase", *code.bound} for it in bases)
                return bool(is_case) or (name.startswith("Test") and not bases)
            case ast.withitem(context):
                return _last_name(getattr(context, "func", context)) in _CONTEXTS
        return not isinstance(node, _NEVER_PLAIN)

    def _allows_name(self, node: ast.Name, code: _Source, parents: dict[Any, ast.AST]) -> bool:
        name, parent = node.id, parents[node]
        is_called = isinstance(parent, ast.Call) and parent.func is node
        if name in self._inherited:
            return True
        if name != self._entry_point:
            match _definition(self._given, name):
                case ast.FunctionDef() as helper:
                    is_new = name not in self._judged
                    self._judged.add(name)
                    return not is_new or self.is_plain(_Source(helper))
                case ast.Assign(value=value):  # a constant, which the answer will not change
                    kinds = ast.List | ast.Dict | ast.Set | ast.Call | ast.comprehension
                    return name.isupper() and not any(isinstance(it, kinds) for it in _walk(value))
            if name == "exec":  # in a namespace of its own, where it is its author's affair
                self.answers.add(name)
                match parent:
                    case ast.Call(args=[ast.Constant(), ast.Name()]):
                        return True
            if hasattr(builtins, name):
                # An exception crosses when it is raised, but not as a value.
                is_value = name[0].isupper() and _is_compared(node, parents)
                return name in _BUILTINS and not is_value
            if not is_called:  # one of the answer's variables or classes
                return False
        self.answers.add(name)
        is_class = name.lstrip("_")[:1].isupper() and "_" not in name.strip("_")
        return not (is_called and is_class) or self._is_only_a_value(parent, code, parents)

    def _is_only_a_value(self, call: ast.AST, code: _Source, parents: dict[Any, ast.AST]) -> bool:
        """Whether a call such as `Pair(1, 2)` is an argument or a result, and not under test."""
        holder = parents[call]
        while isinstance(holder, ast.List | ast.Tuple):
            holder = parents[holder]
        if _last_name(getattr(call, "func", call)) != self._entry_point:
            return _last_name(getattr(holder, "func", holder)) in (self._entry_point, "candidate")
        if isinstance(holder, ast.Compare):
            sides = (getattr(each, "func", each) for each in (holder.left, *holder.comparators))
            return [*map(_last_name, sides)].count(self._entry_point or "") == 1
        return isinstance(holder, ast.Call | ast.Assert | ast.UnaryOp)

    def _path(self, node: ast.AST, code: _Source) -> str | None:
        """`numpy.testing.assert_allclose`, if the node names something of a module's."""
        if isinstance(node, ast.Attribute):
            owner = self._path(node.value, code)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name) or node.id == self._entry_point:
            return None
        if node.id in code.free and node.id not in self._inherited | self._given.bound:
            return node.id if node.id in _MODULES else None  # the answer may have imported it
        is_own = node.id in code.bound and node.id not in code.modules
        return None if is_own else (self._modules | code.modules).get(node.id)


_NEVER_PLAIN = (
    *(ast.AsyncFunctionDef, ast.Await, ast.AsyncFor, ast.AsyncWith, ast.TryStar),
    *(ast.ClassDef, ast.Match, ast.Global),
)


def _is_pure(path: str) -> bool:
    module, *names = path.split(".")
    if module not in _MODULES or (module == "numpy" and "random" in names):
        return False
    allowed = _MODULES[module]
    if allowed is not None:
        return allowed.issuperset(names)
    if module == "decimal":  # the rest is its context and its exceptions
        return names[:1] in ([], ["Decimal"])
    # Only built-in exceptions cross as themselves.
    return not any(name.startswith(_SHARED_STATE) or name.endswith("Error") for name in names)


def _is_compared(node: ast.AST, parents: dict[Any, ast.AST]) -> bool:
    holder = parents[node]
    if isinstance(holder, ast.List | ast.Tuple):
        return _is_compared(holder, parents)
    callee = _last_name(holder.func) if isinstance(holder, ast.Call) else ""
    return isinstance(holder, ast.Compare) or callee.lower().endswith(("isinstance", "equal"))


def _is_unique(*operands: ast.expr) -> bool:
    """Whether `is` means the same for a copy."""
    return any(
        (isinstance(each, ast.Constant) and (each.value is None or isinstance(each.value, bool)))
        or _last_name(getattr(each, "func", each)) == "type"
        for each in operands
    )


def _own_costs(code: _Source, answers: set[str]) -> list[str]:
    """Which of the number of calls and their bytes are the test's choice alone.

    A test may move to the answer's process when those grow large, since no answer can cause that.
    """
    if "exec" in answers:
        return []
    theirs = answers | {"candidate"}
    flows = [(_names(targets), _names([value])) for targets, value in _flows(code)]
    while more := {it for to, of in flows if not theirs.isdisjoint(of) for it in to} - theirs:
        theirs |= more
    heads: list[ast.AST] = []
    arguments: list[ast.AST] = []
    for node in code.nodes:
        match node:
            case ast.Break() | ast.While(ast.Constant()):
                return []
            case ast.For(iter=head) | ast.comprehension(iter=head) | ast.While(test=head):
                heads.append(head)
            case ast.Call(ast.Name(name)) if name in theirs:
                arguments += [*node.args, *node.keywords]
    if not theirs.isdisjoint(_names(heads)):
        return []
    return ["calls", "bytes"] if theirs.isdisjoint(_names(arguments)) else ["calls"]


def _flows(code: _Source) -> Iterator[tuple[Sequence[ast.AST], ast.AST]]:
    """Where a value may end up, and the value."""
    functions = {each.name: each for each in code.nodes if isinstance(each, ast.FunctionDef)}
    for node in code.nodes:
        match node:
            case ast.Assign(targets, value):
                yield targets, value
            case ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, ast.expr() as value):
                yield [target], value
            case ast.NamedExpr(target, value):
                yield [target], value
            case ast.FunctionDef(name):
                results = (it for it in _walk(node) if isinstance(it, ast.Return | ast.Yield))
                yield from (([ast.Name(name)], each) for each in results)
            case ast.Call(ast.Name(name), values) if name in functions:
                names = [ast.Name(each.arg) for each in functions[name].args.args]
                yield from (([to], value) for to, value in zip(names, values, strict=False))
            case ast.Call(ast.Attribute(ast.Name() as owner), values) if owner.id != "self":
                yield from (([owner], value) for value in values)


def _definition(code: _Source, name: str) -> ast.stmt | None:
    statements = code.tree.body if isinstance(code.tree, ast.Module) and name in code.bound else []
    for each in reversed(statements):
        if getattr(each, "name", None) == name or name in _names(getattr(each, "targets", ())):
            return each
    return None


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in _walk(node) if isinstance(each, ast.Name)}


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _walk(tree: ast.AST | None) -> Iterator[ast.AST]:
    """Every node but the constants in lists, of which a benchmark's test may have a million."""
    pending = [tree] if tree else []
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            node.elts = [each for each in node.elts if type(each) is not ast.Constant]
            pending += node.elts
        else:
            pending += ast.iter_child_nodes(node)
